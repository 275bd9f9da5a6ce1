"""What `prepare` found, beside what the dataset's authors published."""

from collections import Counter

from iadg.datasets.prepared.patches import Prepared
from iadg.datasets.records import Dataset

_DIFFERS = "DIFFERS"


def count_lines(dataset: Dataset) -> list[str]:
    found = Counter((record.split, record.label) for record in dataset.records)
    lines = []
    for split in ("train", "val", "test", ""):
        live, spoof, official = found[split, "live"], found[split, "spoof"], dataset.official.get(split)
        if not (live or spoof or official):
            continue
        line = f"{split or 'no split':<9}{live:>8,} live {spoof:>8,} spoof"
        if official:
            line += f"   official: {' / '.join(f'{count:,}' for count in official)}"
            line += "" if official in ((live, spoof), (live + spoof,)) else f"   {_DIFFERS}"
        lines.append(line)
    return lines


def differs_from_official(dataset: Dataset) -> bool:
    return any(line.endswith(_DIFFERS) for line in count_lines(dataset))


def summary(prepared: Prepared) -> str:
    dataset = prepared.dataset
    faces = [sample for sample in prepared.samples if not sample.reason]
    live = [sample for sample in faces if sample.record.label == "live"]
    clips = len({record.video for record in dataset.records})
    lines = [
        f"{dataset.name} ({dataset.layout}): {len(dataset.records):,} files in {clips:,} clips",
        *(f"  {line}" for line in count_lines(dataset)),
        f"faces: {len(live):,} live, {len(faces) - len(live):,} spoof",
    ]
    if flat := sum(not sample.has_depth for sample in live):
        lines.append(f"live faces with no depth map, as the mesh was unsure: {flat:,}")
    lines += [f"skipped {count:,}: {why}" for why, count in (dataset.left_out + prepared.skipped).items()]
    return "\n".join(lines)
