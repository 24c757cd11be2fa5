"""Plans in a world of four boxes on a 3 x 3 grid, from codes learned with and without the action loss."""

import argparse
import itertools
import random
import warnings

import torch
from matplotlib.figure import Figure
from torch import nn

import torchgeom_rep as tg

CELL = 6
COLORS = torch.tensor([[0.9, 0.2, 0.1], [0.1, 0.7, 0.2], [0.15, 0.3, 0.95], [0.95, 0.8, 0.1]])
# A state is three stacks, each from the bottom up. An action takes the top box of one stack to another.
STATES = [
    (boxes[:a], boxes[a:b], boxes[b:])
    for boxes in itertools.permutations(range(4))
    for a, b in itertools.combinations_with_replacement(range(5), 2)
    if max(a, b - a, 4 - b) <= 3
]
ACTIONS = list(itertools.permutations(range(3), 2))


def act(state, action):
    """The next state, or None if the action is impossible."""
    source, target = action
    if state is None or source == target or not state[source] or len(state[target]) == 3:
        return None
    stacks = list(state)
    stacks[source], stacks[target] = state[source][:-1], state[target] + state[source][-1:]
    return tuple(stacks)


def render(states):
    """``[N, 3, 18, 18]`` images. Boxes sit unevenly, and the light varies in strength and direction."""
    places = [{box: (x, 2 - y) for x, stack in enumerate(state) for y, box in enumerate(stack)} for state in states]
    centers = torch.tensor([[each[box] for box in range(4)] for each in places]) + 0.5
    centers += (torch.rand_like(centers) - 0.5) * torch.tensor([0.3, 0.1])
    axis = (torch.arange(3 * CELL) + 0.5) / CELL
    across, down = ((0.4 - (axis - centers[..., None]).abs()) * CELL + 0.5).clamp(0, 1).unbind(2)
    images = 0.15 + 0.85 * torch.einsum("nby,nbx,bc->ncyx", down, across, COLORS)
    strength, tilt = torch.rand(2, len(states), 1, 1, 1)
    return images * (0.55 + 0.45 * strength) * (1 + 0.25 * (tilt - 0.5) * (axis - 1.5))


def sample_pairs(count):
    """Images before and after, whether an action lies between them, and that action."""
    before = random.choices(STATES, k=count)
    actions = [
        random.choice([a for a in ACTIONS if act(state, a)]) if random.random() < 0.65 else (0, 0) for state in before
    ]
    after = [act(state, action) or state for state, action in zip(before, actions, strict=True)]
    return render(before), render(after), torch.tensor([action != (0, 0) for action in actions]), torch.tensor(actions)


def train(before, after, is_action, action_weight, steps):
    """An autoencoder's encoder, trained with the action loss at the given weight."""
    encoder = nn.Sequential(
        nn.Conv2d(3, 24, CELL, CELL), nn.SiLU(), nn.Flatten(), nn.Linear(216, 128), nn.SiLU(), nn.Linear(128, 24)
    )
    decoder = nn.Sequential(nn.Linear(24, 128), nn.SiLU(), nn.Linear(128, before[0].numel()))
    action_loss = tg.ActionLoss(margin=5.0, interval=40)
    optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        rows = torch.randint(len(before), (64,))
        images = torch.cat([before[rows], after[rows]])
        codes = encoder(images)
        loss = (decoder(codes) - images.flatten(1)).square().sum(1).mean()
        optimizer.zero_grad()
        (loss + action_weight * action_loss(*codes.chunk(2), is_action[rows])).backward()
        optimizer.step()
        schedule.step()
    return encoder.requires_grad_(False)


def visited(start, plan):
    return list(itertools.accumulate(plan.actions.round().long().tolist(), act, initial=start))


def draw(states, output):
    figure = Figure(figsize=(1.3 * len(states), 1.6), dpi=110, layout="constrained")
    titles = ["start", *(f"step {index}" for index in range(1, len(states) - 1)), "goal"]
    for axes, image, title in zip(
        figure.subplots(1, len(states), squeeze=False)[0], render(states), titles, strict=False
    ):
        axes.imshow(image.permute(1, 2, 0).clamp(0, 1))
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=5000)
    parser.add_argument("--queries", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", default="box_stacking.png")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "no node covers|the roadmap has no path")
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    before, after, is_action, actions = sample_pairs(2500)
    starts, goals = (random.choices(STATES, k=arguments.queries) for _ in range(2))
    start_images, goal_images = render(starts), render(goals)

    for name, weight in (("without", 0.0), ("with", 3.0)):
        encoder = train(before, after, is_action, weight, arguments.steps)
        roadmap = tg.latent_space_roadmap(
            encoder(before), encoder(after), is_action, actions=actions, max_components=20
        )
        valid = []
        for start, goal, *codes in zip(starts, goals, encoder(start_images), encoder(goal_images), strict=True):
            paths = [visited(start, plan) for plan in roadmap.plan(*codes, max_plans=1)]
            valid += [path for path in paths if path[-1] == goal]
        print(f"{name} the action loss: {roadmap}, valid plans {len(valid) / len(starts):.1%}")
    if valid:
        draw(min(valid, key=lambda path: abs(len(path) - 7)), arguments.output)


if __name__ == "__main__":
    main()
