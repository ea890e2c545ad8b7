// A dilated convolution, depthwise or not. hls4ml's line buffer holds the whole window, and only the taps are multiplied.
#ifndef NNET_DILATED_CONV_H_
#define NNET_DILATED_CONV_H_

#include "nnet_conv_stream.h"

namespace nnet {

template <unsigned HEIGHT, unsigned WIDTH, typename CONFIG_T> struct window_config : CONFIG_T {
    static const unsigned filt_height = HEIGHT;
    static const unsigned filt_width = WIDTH;
};

// The window is HEIGHT by WIDTH, with taps DOWN and ACROSS apart. CONFIG_T's filter counts only the taps.
template <unsigned HEIGHT, unsigned WIDTH, unsigned DOWN, unsigned ACROSS, class data_T, class res_T, typename CONFIG_T>
void dilated_conv(hls::stream<data_T> &pixels, hls::stream<res_T> &results, typename CONFIG_T::weight_t weights[],
                  typename CONFIG_T::bias_t biases[]) {
    typedef typename data_T::value_type value_t;
    typedef typename res_T::value_type sum_t;
    typedef typename CONFIG_T::mult_config mult_config;
    const unsigned CHANNELS = CONFIG_T::n_chan;
    const unsigned TAPS = CONFIG_T::filt_height * CONFIG_T::filt_width;

    static ap_shift_reg<value_t, CONFIG_T::in_width> rows[MAX(HEIGHT - 1, 1)][CHANNELS];
    #pragma HLS ARRAY_PARTITION variable = rows complete dim = 2
    static value_t window[HEIGHT * WIDTH * CHANNELS];
    #pragma HLS ARRAY_PARTITION variable = window complete

    // The last row and column of the next window that gives an output.
    unsigned last_row = HEIGHT - 1;
    for (unsigned row = 0; row < CONFIG_T::in_height; row++) {
        unsigned last_column = WIDTH - 1;
        for (unsigned column = 0; column < CONFIG_T::in_width; column++) {
            shift_line_buffer<data_T, window_config<HEIGHT, WIDTH, CONFIG_T>>(pixels.read(), rows, window);
            if (row != last_row || column != last_column) continue;
            last_column += CONFIG_T::stride_width;

            value_t operands[TAPS * CHANNELS];
            #pragma HLS ARRAY_PARTITION variable = operands complete
            for (unsigned index = 0; index < TAPS * CHANNELS; index++) {
                #pragma HLS UNROLL
                const unsigned tap = index / CHANNELS;
                const unsigned place = tap / CONFIG_T::filt_width * DOWN * WIDTH + tap % CONFIG_T::filt_width * ACROSS;
                operands[index] = window[place * CHANNELS + index % CHANNELS];
            }

            sum_t sums[res_T::size];
            #pragma HLS ARRAY_PARTITION variable = sums complete
            mult_config::template kernel<value_t, sum_t, mult_config>::dense(operands, sums, weights, biases);

            res_T beat;
            PRAGMA_DATA_PACK(beat)
            for (unsigned channel = 0; channel < res_T::size; channel++) {
                #pragma HLS UNROLL
                beat[channel] = sums[channel];
            }
            results.write(beat);
        }
        if (row == last_row) last_row += CONFIG_T::stride_height;
    }
}

} // namespace nnet

#endif
