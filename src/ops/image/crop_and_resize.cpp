#include "ops/microsoft.h"
#include "ops/registrar.h"
#include "ops/shape/axes.h"

// TensorFlow's crops, as tf2onnx writes them for ONNX Runtime. A box is top, left, bottom and
// right, where 0 and 1 are the centres of the outermost pixels.

namespace headrace {
namespace {

/// Where the crops' pixels lie along one axis of the images. All are [boxes, pixels].
struct CropAxis {
  Term is_inside;
  Term below;
  Term above;

  /// How far each is on the way from `below` to `above`.
  Term share;
};

CropAxis crop_axis(const Term& images, const Term& boxes, const Term& sizes, std::int64_t axis) {
  const Term last = (size_along(images, 2 + axis) - 1).to(boxes.dtype());
  const Term count = slice_axis(sizes, 0, axis, axis + 1);
  const Term gaps = (count - 1).to(boxes.dtype());
  const Term steps = count_to(count).to(boxes.dtype());
  const Term from = slice_axis(boxes, 1, axis, axis + 1);
  const Term to = slice_axis(boxes, 1, axis + 2, axis + 3);

  // The last pixel is exactly on the box's edge, so that rounding cannot take it off the image.
  const Term spread =
      select(steps < gaps, from * last + steps * ((to - from) * last / gaps), to * last);
  const Term wanted = select(gaps <= 0, (from + to) * 0.5 * last, spread);

  const Term is_inside = (wanted.like(0) <= wanted).then(Function::logical_and, wanted <= last);
  const Term places = select(is_inside, wanted, wanted.like(0));
  const Term below = places.then(Function::floor);
  return {is_inside, below.to(DataType::int64), places.then(Function::ceil).to(DataType::int64),
          places - below};
}

void expand_crop_and_resize(Expansion& node) {
  const Term images =
      expect_shape({node, node.input(0)}, "the images", {any_size, any_size, any_size, any_size});
  const Term boxes = expect_shape({node, node.input(1)}, "the boxes", {any_size, 4});
  const Term samples =
      expect_shape({node, node.input(2)}, "the batch indices", {size_along(boxes, 0)})
          .to(DataType::int64);
  const Term sizes = expect_shape({node, node.input(3)}, "crop_size", {2}).to(DataType::int64);

  const CropAxis rows = crop_axis(images, boxes, sizes, 0);
  const CropAxis columns = crop_axis(images, boxes, sizes, 1);

  // A crop is [boxes, height, width, channels] here, so that a Gather takes whole pixels.
  const Term pixels = merge_axes(merge_axes(permute_axes(images, {0, 2, 3, 1}), 0), 0);
  const Term first_rows =
      insert_axes(select(samples < 0, size_along(images, 0), samples), {1}) * size_along(images, 2);
  const auto crop_at = [&](const Term& row, const Term& column) {
    return take_along(
        pixels, 0,
        insert_axes((first_rows + row) * size_along(images, 3), {2}) + insert_axes(column, {1}));
  };
  const auto by_row = [](const Term& term) { return insert_axes(term, {2, 3}); };
  const auto by_column = [](const Term& term) { return insert_axes(term, {1, 3}); };

  const auto nearest = [](const CropAxis& axis) {
    return select(axis.share < 0.5, axis.below, axis.above);
  };
  const auto blend = [](const Term& first, const Term& second, const Term& share) {
    return first + (second - first) * share;
  };
  const auto along_row = [&](const Term& row) {
    return blend(crop_at(row, columns.below), crop_at(row, columns.above),
                 by_column(columns.share));
  };

  const Term crops = node.definition().choice("mode", {"bilinear", "nearest"}) == 1
                         ? crop_at(nearest(rows), nearest(columns))
                         : blend(along_row(rows.below), along_row(rows.above), by_row(rows.share));
  const Term is_inside =
      by_row(rows.is_inside).then(Function::logical_and, by_column(columns.is_inside));
  const Term outside = crops.like(node.definition().number("extrapolation_value", 0));
  node.set_output(permute_axes(select(is_inside, crops, outside), {0, 3, 1, 2}));
}

}  // namespace

void register_crop_and_resize(Registrar& registrar) {
  registrar.in_domain(microsoft_domain).add_expansion("CropAndResize", 1, &expand_crop_and_resize);
}

}  // namespace headrace
