// Takes some channels of some pixels from a stream, so that a layer too wide for the tools can be built in parts.
#ifndef NNET_SLICE_H_
#define NNET_SLICE_H_

#include "hls_stream.h"
#include "nnet_common.h"

namespace nnet {

// A pixel may arrive in several beats. What is kept of it, res_T::size channels, leaves in one.
template <class data_T, class res_T, unsigned PIXELS, unsigned CHANNELS, unsigned FIRST_PIXEL, unsigned END_PIXEL,
          unsigned FIRST_CHANNEL>
void slice(hls::stream<data_T> &source, hls::stream<res_T> &results) {
    const unsigned BEATS = CHANNELS / data_T::size;
    res_T kept;
    PRAGMA_DATA_PACK(kept)

    for (unsigned pixel = 0; pixel < PIXELS; pixel++) {
        for (unsigned beat = 0; beat < BEATS; beat++) {
            #pragma HLS PIPELINE
            data_T values = source.read();
            for (unsigned place = 0; place < res_T::size; place++) {
                #pragma HLS UNROLL
                const unsigned channel = FIRST_CHANNEL + place;
                if (channel / data_T::size == beat) kept[place] = values[channel % data_T::size];
            }
            if (beat == BEATS - 1 && pixel >= FIRST_PIXEL && pixel < END_PIXEL) results.write(kept);
        }
    }
}

} // namespace nnet

#endif
