# vivado -mode batch -source build.tcl
cd [file dirname [file normalize [info script]]]
create_project -force top vivado -part {{ board.chip }}
add_files { {{ sources | join(" ") }} }
add_files -fileset constrs_1 top.xdc
set_property top top [current_fileset]

synth_design -top top
opt_design
place_design
route_design
report_utilization -file utilization.rpt
report_timing_summary -file timing.rpt

foreach check {setup hold} {
    if {[get_property SLACK [get_timing_paths -$check -max_paths 1]] < 0} {
        error "The design misses $check timing at {{ "%g" % pll.mhz }} MHz; see timing.rpt"
    }
}
write_bitstream -force top.bit
