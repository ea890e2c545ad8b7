"""What lies outside the process: files, programs, tools, and the progress that a caller sees."""
