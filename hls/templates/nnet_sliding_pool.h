// Pooling at any stride. hls4ml's own entry point asserts that the stride is the size; its line buffer does not need that.
#ifndef NNET_SLIDING_POOL_H_
#define NNET_SLIDING_POOL_H_

#include "nnet_pooling_stream.h"

namespace nnet {

template <class data_T, class res_T, typename CONFIG_T>
void sliding_pool(hls::stream<data_T> &pixels, hls::stream<res_T> &results) {
    static const int ROWS = MAX(CONFIG_T::pool_height - 1, 1);
    static ap_shift_reg<typename data_T::value_type, CONFIG_T::in_width> rows[ROWS][CONFIG_T::n_filt];
    #pragma HLS ARRAY_PARTITION variable = rows complete dim = 2

    for (unsigned pixel = 0; pixel < CONFIG_T::in_height * CONFIG_T::in_width; pixel++) {
        #pragma HLS PIPELINE
        compute_pool_buffer_2d<data_T, res_T, CONFIG_T>(pixels.read(), rows, results);
    }
}

} // namespace nnet

#endif
