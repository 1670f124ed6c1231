// The transforms of Winograd's F(4x4, 3x3), which evaluate polynomials at 0, ±kNear, ±kFar and
// infinity. These points lose about half as much to rounding as the textbook's ±1 and ±2.
#include "kernels/convolution/channels_last/vectors.h"

namespace onnx_light::OL_ISA {
namespace {

constexpr float kNear = 0.625f, kFar = 1.5f;
constexpr float kNear2 = kNear * kNear, kFar2 = kFar * kFar;  // Exact, as their products are.

struct Six {
  Floats at[6];
};
struct Four {
  Floats at[4];
};

OL_INLINE Six weight_terms(Floats g0, Floats g1, Floats g2) {
  constexpr float kAtNear = 2 * kNear2 * (kNear2 - kFar2), kAtFar = 2 * kFar2 * (kFar2 - kNear2);
  const Floats near = g0 + kNear2 * g2, far = g0 + kFar2 * g2;
  return {{g0 * (1 / (kNear2 * kFar2)), (near + kNear * g1) * (1 / kAtNear),
           (near - kNear * g1) * (1 / kAtNear), (far + kFar * g1) * (1 / kAtFar),
           (far - kFar * g1) * (1 / kAtFar), g2}};
}

OL_INLINE Six input_terms(const Six& six) {
  const Floats* d = six.at;
  const Floats even_near = d[4] - kFar2 * d[2], odd_near = d[3] - kFar2 * d[1];
  const Floats even_far = d[4] - kNear2 * d[2], odd_far = d[3] - kNear2 * d[1];
  return {{kNear2 * kFar2 * d[0] + (d[4] - (kNear2 + kFar2) * d[2]), even_near + kNear * odd_near,
           even_near - kNear * odd_near, even_far + kFar * odd_far, even_far - kFar * odd_far,
           kNear2 * kFar2 * d[1] + (d[5] - (kNear2 + kFar2) * d[3])}};
}

OL_INLINE Four results_of(const Six& six) {
  const Floats* m = six.at;
  const Floats even_near = m[1] + m[2], odd_near = m[1] - m[2];
  const Floats even_far = m[3] + m[4], odd_far = m[3] - m[4];
  return {{m[0] + even_near + even_far, kNear * odd_near + kFar * odd_far,
           kNear2 * even_near + kFar2 * even_far,
           kNear2 * kNear * odd_near + (kFar2 * kFar * odd_far + m[5])}};
}

template <bool IsPartial>
OL_INLINE void transform_vector(const float* const (&pixels)[6][6], int64_t channel, int64_t count,
                                float* terms, int64_t term_pitch) {
  Six rows[6];
  OL_UNROLLED for (int i = 0; i < 6; ++i) {
    Six row;
    OL_UNROLLED for (int j = 0; j < 6; ++j) {
      const float* source = pixels[i][j] + channel;
      row.at[j] = IsPartial ? load_partial(source, count) : load(source);
    }
    rows[i] = input_terms(row);
  }
  terms += channel;
  OL_UNROLLED for (int j = 0; j < 6; ++j) {
    Six column;
    OL_UNROLLED for (int i = 0; i < 6; ++i) column.at[i] = rows[i].at[j];
    column = input_terms(column);
    OL_UNROLLED for (int i = 0; i < 6; ++i, terms += term_pitch) store(terms, column.at[i]);
  }
}

}  // namespace

// In all three, the term of row i and column j is number 6 * j + i.
void transform_weights(const float* weights, int64_t count, float* terms) {
  for (int64_t at = 0; at < count; at += kWidth) {
    Six rows[3];
    OL_UNROLLED for (int i = 0; i < 3; ++i) {
      const float* row = weights + 3 * i * count + at;
      rows[i] = weight_terms(load(row), load(row + count), load(row + 2 * count));
    }
    for (int j = 0; j < 6; ++j) {
      const Six column = weight_terms(rows[0].at[j], rows[1].at[j], rows[2].at[j]);
      OL_UNROLLED for (int i = 0; i < 6; ++i) store(terms + (6 * j + i) * count + at, column.at[i]);
    }
  }
}

void transform_square(const Sweep& s, const Square& square, float* terms, int64_t term_pitch) {
  const float* pixels[6][6];
  const int64_t channels = s.channels;
  for (int i = 0; i < 6; ++i) {
    const int64_t row = s.rows.start + square.row + i;
    const int64_t line = (square.image * s.rows.input + row) * s.columns.input;
    for (int j = 0; j < 6; ++j) {
      const int64_t column = s.columns.start + square.column + j;
      const bool is_inside =
          row >= 0 && row < s.rows.input && column >= 0 && column < s.columns.input;
      pixels[i][j] = is_inside ? s.x + (line + column) * channels : s.padding;
    }
  }
  int64_t c = 0;
  for (; c + kWidth <= channels; c += kWidth) {
    transform_vector<false>(pixels, c, kWidth, terms, term_pitch);
  }
  if (c < channels) transform_vector<true>(pixels, c, channels - c, terms, term_pitch);
}

bool finish_square(const Sweep& s, const Square& square, const float* sums, int64_t term_pitch,
                   int64_t filters, const PixelResults& results) {
  const ResultWriter writer(results);
  const int64_t height = s.rows.output - square.row, width = s.columns.output - square.column;
  const int64_t right = s.filters, down = s.columns.output * right;
  const int64_t corner = (square.image * s.rows.output + square.row) * down + square.column * right;
  Floats zeros = {};  // Unless they meet infinity or NaN.
  for (int64_t f = 0; f < filters; f += kWidth) {
    Four columns[6];
    const float* source = sums + f;
    OL_UNROLLED for (int j = 0; j < 6; ++j) {
      Six column;
      OL_UNROLLED for (int i = 0; i < 6; ++i, source += term_pitch) column.at[i] = load(source);
      columns[j] = results_of(column);
    }
    const Floats bias = load(results.bias + f);
    OL_UNROLLED for (int i = 0; i < kSquareSide; ++i) {
      if (i == height) break;
      Six row;
      OL_UNROLLED for (int j = 0; j < 6; ++j) row.at[j] = columns[j].at[i];
      const Four y = results_of(row);
      zeros = fma((y.at[0] + y.at[1]) + (y.at[2] + y.at[3]), Floats{}, zeros);
      OL_UNROLLED for (int j = 0; j < kSquareSide; ++j) {
        if (j == width) break;
        writer.write(corner + i * down + j * right + f, y.at[j] + bias, filters - f);
      }
    }
  }
  return !any(zeros != zeros);
}

}  // namespace onnx_light::OL_ISA
