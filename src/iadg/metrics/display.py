"""A summary in words and tables, the same for the terminal and the report."""

from iadg.metrics.groups import RATES
from iadg.metrics.summary import FIGURE_TITLES, Summary, percent

Table = list[list[str]]  # the first row is the header

_INTERVAL = "95% interval"
_STREAM_TITLES = {
    "videos": "Videos",
    "ever_live": "Ever shown as live",
    "ever_spoof": "Ever shown as spoof",
    "undecided": "Undecided to the end",
    "median_decision_seconds": "Time to a decision, median",
    "longest_decision_seconds": "Time to a decision, longest",
    "time_live": "Time in view as live",
    "time_spoof": "Time in view as spoof",
    "time_undecided": "Time in view as undecided",
    "reversals": "Changes between live and spoof",
}


def percent_range(interval: list[float] | None) -> str:
    return f"{interval[0]:.1%} to {interval[1]:.1%}" if interval else ""


def row_unit(summary: Summary) -> str:
    return summary["units"][summary["level"]]


def describe_rows(summary: Summary) -> str:
    live, spoof = summary["counts"]["live"], summary["counts"]["spoof"]
    text = f"{live['rows']:,} live" + (f" and {spoof['rows']:,} spoof" if spoof["rows"] else "")
    text += f" {row_unit(summary)}s"
    if splits := summary.get("splits"):
        text += f" ({', '.join(splits)} split)"
    if summary.get("stream") is not None:
        return f"{text}, played through a stream"
    if any(count["rows"] - count["unscored"] > count["clips"] for count in (live, spoof)):
        text += f" in {live['clips']:,}" + (f" and {spoof['clips']:,}" if spoof["rows"] else "") + " clips"
    return text + ", each judged as predict does" * summary["as_predict"]


def describe_mistakes(summary: Summary) -> list[str]:
    """A line for the rows that were judged, and one for single frames where clips were averaged."""
    if summary["mistakes"] is None:
        return []
    total = sum(summary["mistakes"].values())
    lines = [f"{total:,} mistake{'s' * (total != 1)}: {_wrong_rows(summary, row_unit(summary))}"]
    frames, unit = summary["levels"]["frame"], summary["units"]["frame"]
    if frames["counts"] != summary["counts"]:
        lines.append(f"Scores are averaged over each clip. One {unit} at a time: {_wrong_rows(frames, unit)}")
    return lines


def _wrong_rows(figures: Summary, unit: str) -> str:
    words = {"live": f"live {unit}s not accepted", "spoof": f"attack {unit}s accepted"}
    return ", and ".join(
        f"{figures['mistakes'][label]:,} of {count['rows']:,} {words[label]}"
        for label, count in figures["counts"].items()
        if count["rows"]
    )


def describe_threshold(summary: Summary) -> str:
    if summary["threshold"] is None:
        return "No threshold"
    source = summary["threshold_source"]
    return f"Threshold {summary['threshold']:.6g}" + (f" ({source})" if source else "")


def tables(summary: Summary) -> list[Table]:
    found = (_figures(summary), _stream(summary), _attack_types(summary), _datasets(summary))
    return [_without_empty_columns(table) for table in found if len(table) > 1]


def group_tables(summary: Summary) -> list[Table]:
    """For each column of `evaluate --by`, a table for each class that the data has."""
    found = []
    for column, by in summary.get("by", {}).items():
        for label, (error, silent) in RATES.items():
            error_title = "BPCER" if label == "live" else "FAR"
            units = list(dict.fromkeys([f"{row_unit(summary)}s", f"{by['unit']}s"]))
            titles = [error_title, _INTERVAL, "No face", _INTERVAL, *units]
            table = [[f"{label.capitalize()}, by {column}", *(t[0].upper() + t[1:] for t in titles)]]
            for name, of in by["groups"].items():
                if (count := of["counts"][label])["rows"]:
                    rates = [(percent(of[r]), percent_range(of["intervals"].get(r))) for r in (error, silent)]
                    sizes = f"{count['rows']:,}", f"{count['subjects']:,}"
                    title = f"{name} (too small)" if count["too_small"] else name
                    table.append([title, *rates[0], *rates[1], *sizes[: len(units)]])
            found.append(table)
    return [_without_empty_columns(table) for table in found if len(table) > 1]


def comparison(before: Summary, after: Summary) -> Table:
    """The same rows judged at two thresholds."""
    rows = [
        ["By file", "Before", "After", _INTERVAL],
        ["Threshold", *(f"{s['threshold']:.6g}" for s in (before, after)), ""],
    ]
    for name in ("apcer", "bpcer", "end_to_end_hter"):
        interval = percent_range(after["intervals"].get(name))
        rows.append([FIGURE_TITLES[name], percent(before[name]), percent(after[name]), interval])
    for name, attack in after["attack_types"].items():
        rates = percent(before["attack_types"][name]["apcer"]), percent(attack["apcer"])
        rows.append([f"APCER, {name}", *rates, percent_range(attack["interval"])])
    return _without_empty_columns(rows)


def _figures(summary: Summary) -> Table:
    other_level = "frame" if summary["level"] == "video" else "video"
    other = summary["levels"][other_level]
    differs = other["counts"] != summary["counts"]
    return [["Figure", f"By {row_unit(summary)}", _INTERVAL, f"By {summary['units'][other_level]}"]] + [
        [
            title,
            percent(summary[name]),
            percent_range(summary["intervals"].get(name)),
            percent(other[name]) if differs else "",
        ]
        for name, title in FIGURE_TITLES.items()
        if summary[name] is not None
    ]


def _stream(summary: Summary) -> Table:
    def cell(name: str, value: float | None) -> str:
        if value is not None and name.endswith("_seconds"):
            return f"{value:.2f} s"
        return f"{value:,}" if name in ("videos", "reversals") else percent(value)

    if not (labels := summary.get("stream")):
        return []
    return [["In a stream", *map(str.capitalize, labels)]] + [
        [title, *(cell(name, figures[name]) for figures in labels.values())]
        for name, title in _STREAM_TITLES.items()
    ]


def _attack_types(summary: Summary) -> Table:
    return [["Attack type", f"APCER, by {row_unit(summary)}", _INTERVAL, "Clips", "No response"]] + [
        [name, percent(of["apcer"]), percent_range(of["interval"]), f"{of['clips']:,}", percent(of["apnrr"])]
        for name, of in summary["attack_types"].items()
    ]


def _datasets(summary: Summary) -> Table:
    datasets, shown = summary.get("datasets", {}), ("auc", "eer", "hter", "apcer", "bpcer")
    if len(datasets) < 2:
        return []
    return [["Dataset", f"{row_unit(summary).capitalize()}s", *map(str.upper, shown)]] + [
        [
            name,
            f"{sum(n['rows'] for n in figures['counts'].values()):,}",
            *(percent(figures[figure]) for figure in shown),
        ]
        for name, figures in datasets.items()
    ]


def _without_empty_columns(table: Table) -> Table:
    kept = [column for column in zip(*table, strict=True) if any(column[1:])]
    return [list(row) for row in zip(*kept, strict=True)]
