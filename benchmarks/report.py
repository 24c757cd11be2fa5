"""Writes results as Markdown."""

INTRODUCTION = """# Performance

`make bench` measures these rows, and `make bench ARGS='--report docs/performance.md'` writes this page. Other
arguments are `--device cuda`, `--only PATTERN`, and `--data FILE` to add your own embeddings.

Hardware: {processor} ({cpu_isa}), {cpu_threads} threads, torch {torch}, Python {python}.
{gpu}

## Method

- Contenders take turns in one process. A time is the median after a first run, or that run if it took over 4 s.
- faiss's own OpenBLAS falls back to slow code on processors newer than itself. Set `OPENBLAS_CORETYPE` to the best
  that yours runs. The rows with faiss as a peer had `SkylakeX`.
- Memory is the most that the first run added to the process. Python and torch take about 0.3 GB more.
- Agreement is the share of the fastest peer's numbers that equal ours to 0.1% of the largest, or closer. It
  drops where a peer's float32 arithmetic fails: distances between copies, and angles near pi.
- A measure's input is split in half to make the two sets. Neighbour searches have k = 16.
- A yardstick is timed in the same run. **F** is the time `torch.mm` needs for N x N x 10,000 float32
  multiply-adds, which is brute-force ray casting at one operation per candidate.
- The `fashion_*` inputs are embeddings of Fashion-MNIST (Zalando SE, MIT licence) from a contrastive encoder, PCA
  and a classifier's last hidden layer. They are not in the repository. Tuning used them, Gaussians of width 3 to
  128, and blobs of width 64."""

HEADER = [
    "| Operation | Input | Time | Memory | Fastest peer | Its time | Speed-up | Agreement | Against a yardstick |",
    "| --- | --- | --: | --: | --- | --: | --: | --: | --- |",
]


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def fastest_peer(row):
    return min(row["peers"].items(), key=lambda item: item[1]["seconds"], default=(None, None))


def line(row):
    cells = [row["operation"], row["input"], duration(row["seconds"]), f"{max(row['bytes'], 0) / 1e6:,.0f} MB"]
    name, peer = fastest_peer(row)
    if peer:
        agreement = "" if peer["agreement"] is None else f"{peer['agreement']:.1%}"
        cells += [name, duration(peer["seconds"]), f"{peer['seconds'] / row['seconds']:.1f}", agreement]
    else:
        cells += [""] * 4
    yardstick = row.get("yardstick")
    cells.append(
        f"{row['seconds'] / yardstick['seconds']:.3g} x {yardstick['name']} ({duration(yardstick['seconds'])})"
        if yardstick
        else ""
    )
    return f"| {' | '.join(cells)} |"


def page(results):
    hardware = results["hardware"]
    gpu = "**No GPU has run these benchmarks, so there is no GPU figure.**"
    lines = [INTRODUCTION.format(**hardware, gpu=gpu if hardware["device"] == "cpu" else f"GPU: {hardware['device']}.")]
    for group, rows in results["groups"].items():
        lines += ["", f"## {group.capitalize().replace('_', ' ')}", "", *HEADER, *map(line, rows.values())]
    rows = [row for rows in results["groups"].values() for row in rows.values()]
    behind = [row for row in rows if row["peers"] and fastest_peer(row)[1]["seconds"] < 2 * row["seconds"]]
    lines += ["", "## Where the lead is under two times", ""]
    lines += [f"- {row['operation']}, {row['input']}" for row in behind] or ["Nowhere."]
    return "\n".join(lines) + "\n"
