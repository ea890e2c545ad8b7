// The approximate multipliers. Their operands have up to 8 bits.
#ifndef NNET_APPROXIMATE_H_
#define NNET_APPROXIMATE_H_

#include "nnet_mult.h"

namespace nnet {
namespace product {

inline ap_uint<3> leading_one(ap_uint<8> value) {
    #pragma HLS INLINE
    ap_uint<3> place = 0;
    for (int bit = 1; bit < 8; bit++) {
        #pragma HLS UNROLL
        if (value[bit]) place = bit;
    }
    return place;
}

// Mitchell's multiplier adds two logarithms, each with three bits of fraction.
template <class x_T, class w_T> struct mitchell : Product {
    static ap_uint<6> logarithm(int value) {
        #pragma HLS INLINE
        const int magnitude = value < 0 ? -value : value;
        const int place = leading_one(magnitude);
        const int mantissa = (((magnitude << 4) >> place) + 1) >> 1;
        const int eighths = 8 * place + mantissa - 8;
        return eighths < 63 ? eighths : 63;
    }

    static ap_int<17> product(x_T x, w_T w) {
        #pragma HLS INLINE
        const int left = x.to_int(), right = w.to_int();
        if (left == 0 || right == 0) return 0;
        const int sum = logarithm(left) + logarithm(right);
        const int magnitude = ((8 + (sum & 7)) << (sum >> 3)) >> 3;
        return (left < 0) != (right < 0) ? -magnitude : magnitude;
    }
};

// The iterative logarithmic multiplier: each stage takes the leading one off both operands, with two shifts.
template <int STAGES> struct ilm {
    template <class x_T, class w_T> struct op : Product {
        static ap_int<17> product(x_T x, w_T w) {
            #pragma HLS INLINE
            const int left = x.to_int(), right = w.to_int();
            ap_uint<8> a = left < 0 ? -left : left, b = right < 0 ? -right : right;
            ap_int<17> sum = 0;
            for (int stage = 0; stage < STAGES; stage++) {
                #pragma HLS UNROLL
                if (a != 0 && b != 0) {
                    const ap_uint<3> a_lead = leading_one(a), b_lead = leading_one(b);
                    b[b_lead] = 0;
                    sum += (ap_uint<16>(a) << b_lead) + (ap_uint<16>(b) << a_lead);
                    a[a_lead] = 0;
                }
            }
            return (left < 0) != (right < 0) ? ap_int<17>(-sum) : sum;
        }
    };
};

} // namespace product
} // namespace nnet

#endif
