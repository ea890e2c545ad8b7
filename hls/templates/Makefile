.PHONY: csim build

csim: csim.exe
	rm -f tb_data/*.log
	ulimit -s $$(ulimit -H -s); ./csim.exe > csim.log
	diff -w tb_data/csim_results.log tb_data/tb_output_predictions.dat

csim.exe: {{ name }}_test.o firmware/{{ name }}.o
	$(CXX) $^ -o $@

%.o: %.cpp $(wildcard firmware/*.h)
	$(CXX) -std=c++14 -O1 -w -Ifirmware/ap_types -DWEIGHTS_DIR='"firmware/weights"' -c $< -o $@

build:
{% if target.backend == "Vitis" %}
	vitis-run --tcl build_prj.tcl --mode hls
{% else %}
	vivado_hls -f build_prj.tcl
{% endif %}
