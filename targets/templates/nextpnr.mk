# With its default weights the placer leaves some block RAMs far from their registers.
PLACE = --seed {{ seed }} --placer-heap-timingweight 40 --placer-heap-critexp 4 --report report.json --log nextpnr.log --quiet
