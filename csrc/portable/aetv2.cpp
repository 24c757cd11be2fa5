// The AETv2 loss and the nearest rotation. torchgeom_rep/losses/aetv2.py defines them, and their limits.
#include "../common/rotation.h"

namespace tg {

struct Limits {
  double singular, damped;  // determinants
};

// M = T^-1 A scaled to determinant 1, and its nearest rotation.
struct Comparison {
  Mat3 predicted, target;  // each scaled so that its largest entry is 1
  V predicted_scale, target_scale;
  Mat3 relative, rotation;
  V relative_scale;  // from adj(target) * predicted
  V regular;         // 1, or 0 where the determinant was too small to use
  V damping, half_sine;
  Quaternion quaternion;

  TG_DEVICE Comparison(const Mat3& a, const Mat3& t, const Limits& limits)
      : predicted_scale(inverse_scale(a)), target_scale(inverse_scale(t)) {
    predicted = a * predicted_scale;
    target = t * target_scale;
    const Mat3 product = transposed(cofactors(target)) * predicted;
    const V squared = dot(product, product), unit = squared > 1e-200 ? square_root(3 / squared) : filled(1);
    const V determinant = dot(product.x, cross(product.y, product.z)) * unit * unit * unit;
    const V floor = filled(limits.singular), size = greater(determinant, -determinant);
    regular = size >= floor ? filled(1) : filled(0);
    const V usable = size >= floor ? determinant : squared > 1e-200 ? floor : filled(1);
    const V root = each_lane([&](int lane) { return cbrt(lane_of(usable, lane)); });
    relative_scale = unit / root;
    const V ratio = lesser(greater(root, -root) / cbrt(limits.damped), filled(1));
    damping = ratio * ratio * ratio * ratio * ratio;
    relative = product * relative_scale;
    quaternion = nearest_quaternion(relative);
    rotation = rotation_matrix(quaternion);
    half_sine = without_noise(square_root(dot(quaternion.v, quaternion.v)), 1e-12);
  }

  // So that a perfect prediction costs exactly 0, and its gradient has no direction.
  static TG_DEVICE V without_noise(V value, double noise) { return value < noise ? filled(0) : value; }

  TG_DEVICE V angle() const {
    return each_lane([&](int lane) { return 2 * atan2(lane_of(half_sine, lane), lane_of(quaternion.w, lane)); });
  }

  TG_DEVICE Mat3 difference() const { return relative + rotation * filled(-1); }
  TG_DEVICE V residual() const { return without_noise(dot(difference(), difference()), 1e-24); }

  TG_DEVICE Mat3 angle_gradient() const {
    return pull_back_turn(relative, rotation, quaternion.v * (half_sine > 0 ? 1 / half_sine : filled(0)));
  }

  // From a gradient for `relative` to that for the product. The scaling fixed the determinant, or else the norm.
  TG_DEVICE Mat3 through_scaling(const Mat3& gradient) const {
    const V along = dot(gradient, relative);
    const Mat3 free = gradient + cofactors(relative) * (regular * along / -3) +
                      relative * ((regular - 1) * along / greater(dot(relative, relative), filled(1)));
    return free * (relative_scale * damping);
  }
};

struct ForwardArgs {
  Reals predicted, target;
  Limits limits;
  double residual_weight;
  Reals losses, angles, residuals;
};

template <class T>
void forward(const ForwardArgs& args, Context& context) {
  parallel_for(context, ceil_div(args.predicted.rows, kBatch), 256 / kBatch, [=] TG_LAMBDA(int64_t batch) {
    const int64_t first = batch * kBatch;
    const Comparison comparison(read_matrices(args.predicted.as<T>(), first), read_matrices(args.target.as<T>(), first),
                                args.limits);
    const V angle = comparison.angle(), residual = comparison.residual();
    write_column(args.losses.as<T>(), first, 0, angle + args.residual_weight * residual);
    write_column(args.angles.as<T>(), first, 0, angle);
    write_column(args.residuals.as<T>(), first, 0, residual);
  });
}

TG_KERNEL(aetv2_forward, ForwardArgs) { TG_FOR_KIND(args.predicted, forward, args, context); }

struct BackwardArgs {
  Reals predicted, target;
  Limits limits;
  double residual_weight;
  Reals for_losses, for_angles, for_residuals;  // incoming gradients, each optional
  Reals for_predicted, for_target;              // the second is optional
};

template <class T>
void backward(const BackwardArgs& args, Context& context) {
  parallel_for(context, ceil_div(args.predicted.rows, kBatch), 256 / kBatch, [=] TG_LAMBDA(int64_t batch) {
    const int64_t first = batch * kBatch;
    const auto incoming = [&](const Reals& values) {
      return each_lane(
          [&](int lane) { return values.data ? values.as<T>()[lesser(first + lane, values.rows - 1)] : 0; });
    };
    const Comparison c(read_matrices(args.predicted.as<T>(), first), read_matrices(args.target.as<T>(), first),
                       args.limits);
    const V for_loss = incoming(args.for_losses);
    const V for_angle = for_loss + incoming(args.for_angles);
    const V for_residual = for_loss * args.residual_weight + incoming(args.for_residuals);
    const Mat3 for_product = c.through_scaling(c.angle_gradient() * for_angle + c.difference() * (2 * for_residual));
    write_matrices(args.for_predicted.as<T>(), first, cofactors(c.target) * for_product * c.predicted_scale);
    if (!args.for_target.data) return;
    const Mat3 g = c.predicted * transposed(for_product), &t = c.target;  // for the target's cofactors
    const Mat3 for_target{cross(t.y, g.z) + cross(g.y, t.z), cross(t.z, g.x) + cross(g.z, t.x),
                          cross(t.x, g.y) + cross(g.x, t.y)};
    write_matrices(args.for_target.as<T>(), first, for_target * c.target_scale);
  });
}

TG_KERNEL(aetv2_backward, BackwardArgs) { TG_FOR_KIND(args.predicted, backward, args, context); }

struct RotationArgs {
  Reals matrices, rotations;
};

template <class T>
void project(const RotationArgs& args, Context& context) {
  parallel_for(context, ceil_div(args.matrices.rows, kBatch), 512 / kBatch, [=] TG_LAMBDA(int64_t batch) {
    const Mat3 m = read_matrices(args.matrices.as<T>(), batch * kBatch);
    write_matrices(args.rotations.as<T>(), batch * kBatch, rotation_matrix(nearest_quaternion(m * inverse_scale(m))));
  });
}

TG_KERNEL(project_rotations, RotationArgs) { TG_FOR_KIND(args.matrices, project, args, context); }

}  // namespace tg
