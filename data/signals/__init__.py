"""Recordings from sensors and microphones, and the windows that are cut from them."""
