// Names the language of each sentence on the command line, or of a few samples. Every sentence has
// another length, so every call has a shape that the model has never seen.

#include <headrace/headrace.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace {

// The model was trained on none of these.
const std::vector<std::string> samples = {
    "Where is the nearest library?",
    "Le chat dort sur le canapé depuis ce matin.",
    "Ich habe meinen Regenschirm im Zug vergessen.",
    "Mañana vamos a nadar en el río con los vecinos.",
    "La pizza è già fredda.",
    "Hij fietst elke dag naar zijn werk, ook als het waait.",
};

std::vector<std::string> split_words(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

void name_language(const headrace::Model& model, const std::string& sentence) {
  // The spaces show the model where the first word starts and the last one ends.
  const std::string text = " " + sentence + " ";
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const headrace::Tensor input = headrace::Tensor::view(bytes, {1, std::ssize(text)});

  const auto start = std::chrono::steady_clock::now();
  const headrace::TensorMap outputs = model.run({{"text", input}});
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;

  const std::span<float> probabilities = outputs.at("probabilities").values<float>();
  const auto best = std::ranges::max_element(probabilities);
  const std::vector<std::string> languages = split_words(model.metadata().at("languages"));

  std::printf("%-8s  %5.0f%%  %5zu  %4.0f us  %s\n",
              languages.at(best - probabilities.begin()).c_str(), *best * 100, text.size(),
              time.count(), sentence.c_str());
}

}  // namespace

int main(int count, char** words) {
  if (count < 2) {
    std::fputs("usage: languages MODEL [SENTENCE...]\n", stderr);
    return 2;
  }

  try {
    const headrace::Model model = headrace::Model::load(words[1]);
    const std::vector<std::string> sentences(words + 2, words + count);

    std::puts("language  chance  bytes     call  sentence");
    for (const std::string& sentence : sentences.empty() ? samples : sentences) {
      name_language(model, sentence);
    }
  } catch (const headrace::Error& error) {
    std::fprintf(stderr, "languages: %s\n", error.what());
    return 1;
  }
}
