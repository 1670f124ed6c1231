// TfIdfVectorizer. The pool's n-grams form a tree of tokens, which is walked from every position.
#include "core/kernel.h"
#include "kernels/ml/vocabulary.h"

namespace onnx_light {
namespace {

class TfIdfVectorizer : public Kernel {
 public:
  explicit TfIdfVectorizer(Setup& setup)
      : mode_(static_cast<Mode>(setup.node().get_choice("mode", {"TF", "IDF", "TFIDF"}))),
        shortest_(setup.node().get_int("min_gram_length")),
        longest_(setup.node().get_int("max_gram_length")),
        most_skipped_(setup.node().get_int("max_skip_count")),
        tokens_(attribute_values(
            setup.node(), setup.node().has("pool_strings") ? "pool_strings" : "pool_int64s")),
        edges_(pool_size()) {
    OL_CHECK(shortest_ >= 1 && longest_ >= shortest_ && most_skipped_ >= 0,
             "there are no n-grams of length ", shortest_, " to ", longest_, " that skip up to ",
             most_skipped_);
    for (int64_t column : setup.node().get_ints("ngram_indexes")) {
      OL_CHECK(column >= 0, "ngram_indexes cannot hold ", column);
      width_ = std::max(width_, checked_add(column, 1));
    }
    build_tree(setup.node());
  }

  void run(Context& ctx) const override {
    const Tensor& x = ctx.input(0);
    OL_CHECK(x.rank() == 1 || x.rank() == 2, "the input must be of shape [C] or [N, C], not ",
             x.shape());
    Shape shape = x.shape();
    const int64_t length = shape.back(), rows = x.rank() == 2 ? shape[0] : 1;
    shape.back() = width_;
    float* y = ctx.output(0, DType::Float, shape).data<float>();
    ctx.parallel_for(rows, length + width_, [&](int64_t row, int64_t end) {
      Scratch<int64_t> tokens(length);
      for (; row < end; ++row) {
        float* counts = y + row * width_;
        std::fill_n(counts, width_, 0.0f);
        tokens_.find(x, row * length, length, tokens.data());
        count_grams(tokens.data(), length, counts);
      }
    });
  }

 private:
  enum class Mode { Tf, Idf, TfIdf };
  // What a node of the tree counts for; without a column it is only the start of longer n-grams.
  struct Gram {
    int64_t column = -1;
    float weight = 1;
  };

  int64_t pool_size() const { return tokens_.keys().size(); }
  uint64_t edge(int64_t node, int64_t token) const { return node * (pool_size() + 1) + token; }

  // A token's own number is its node; nodes of longer n-grams follow.
  void build_tree(const Node& source) {
    const Shape &starts = source.get_ints("ngram_counts"),
                &columns = source.get_ints("ngram_indexes");
    const std::vector<float>& weights = source.get_floats("weights");
    OL_CHECK(weights.empty() || std::ssize(weights) == columns.size(), "weights must have ",
             columns.size(), " entries");
    grams_.resize(pool_size());
    Scratch<int64_t> pool(pool_size());
    tokens_.find(tokens_.keys(), 0, pool_size(), pool.data());
    for (int64_t length = 1, gram = 0; length <= starts.size(); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = length < starts.size() ? starts[length] : pool_size();
      OL_CHECK(0 <= begin && begin <= end && end <= pool_size() && (end - begin) % length == 0 &&
                   gram + (end - begin) / length <= columns.size(),
               "ngram_counts ", starts, " do not suit a pool of ", pool_size(), " tokens and ",
               columns.size(), " ngram_indexes");
      for (int64_t first = begin; first < end; first += length) {
        int64_t node = pool[first];
        for (int64_t i = 1; i < length; ++i) node = add_edge(node, pool[first + i]);
        grams_[node] = {columns[gram], mode_ == Mode::Tf || weights.empty() ? 1 : weights[gram]};
        ++gram;
      }
    }
  }

  int64_t add_edge(int64_t node, int64_t token) {
    int64_t& next = edges_.insert(edge(node, token), HashTable::kExact);
    if (next == HashTable::kMissing) {
      next = grams_.size();
      grams_.emplace_back();
    }
    return next;
  }

  void count_grams(const int64_t* tokens, int64_t length, float* counts) const {
    const auto count = [&](int64_t node) {
      const auto [column, weight] = grams_[node];
      if (column >= 0) counts[column] = mode_ == Mode::Idf ? weight : counts[column] + weight;
    };
    for (int64_t first = 0; first < length; ++first) {
      if (tokens[first] == pool_size()) continue;
      if (shortest_ == 1) count(tokens[first]);
      const int64_t widest = longest_ == 1 ? 0 : std::min(most_skipped_, length - first) + 1;
      for (int64_t step = 1; step <= widest; ++step) {
        int64_t node = tokens[first];
        for (int64_t n = 2, at = first + step; n <= longest_ && at < length; ++n, at += step) {
          node = edges_.find(edge(node, tokens[at]), HashTable::kExact);
          if (node == HashTable::kMissing) break;
          if (n >= shortest_) count(node);
        }
      }
    }
  }

  Mode mode_;
  int64_t shortest_, longest_, most_skipped_, width_ = 0;
  Vocabulary tokens_;
  HashTable edges_;
  std::vector<Gram> grams_;  // For each node.
};

OL_REGISTER(KernelDef("TfIdfVectorizer", 9)
                .types(DType::String | DType::Int32 | DType::Int64)
                .parallel(8192)
                .create<TfIdfVectorizer>());

}  // namespace
}  // namespace onnx_light
