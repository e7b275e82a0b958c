import csv
import os
from pathlib import Path

import pytest

from preemption_planner import InputError, generate, load, report
from preemption_planner.datasets.alibaba import GPU_MILLI, MODEL, NODE_LIST, POD_LISTS
from preemption_planner.models.index.state import state_of
from preemption_planner.models.policy.overcommit import overcommitted_nodes

# Made-up rows in the trace's layout.
NODES = "sn,cpu_milli,memory_mib,gpu,model\na,16000,65536,2,T4\nb,32000,131072,4,V100\nc,8000,32768,0,\n"
PODS = (
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,pod_phase,creation_time,deletion_time,scheduled_time\n"
    + "".join(
        f"pod-{n},{2000 + n % 3 * 1500},4096,{min(1, n % 5)},{[1000, 470][n % 2]},"
        f"{['', 'T4', 'V100|A10', ''][n % 4] * bool(n % 5)},"
        f"{['BE', 'LS', 'BE', 'Burstable', 'LS', 'BE', 'Guaranteed'][n % 7]},Running,{n},{900 + n * 50},\n"
        for n in range(80)
    )
)


def trace(folder, nodes=NODES, pods=PODS, encoding="utf-8"):
    (folder / NODE_LIST).write_bytes(nodes.encode(encoding))
    (folder / POD_LISTS[0]).write_bytes(pods.encode(encoding))
    return folder


def converted(folder, count=3, nodes=3):
    return list(generate("alibaba", trace=folder, count=count, nodes=nodes))


def assert_faithful(folder, cases):
    def rows(name, key):
        return {row[key]: row for row in csv.DictReader((folder / name).read_text().splitlines())}

    nodes, pods = rows(NODE_LIST, "sn"), rows(POD_LISTS[0], "name")
    for case in cases:
        snapshot = load(case["snapshot"])
        state, (ask,) = state_of(snapshot), snapshot.asks
        for pod in (*snapshot.allocations, ask):
            row = pods[pod.id]
            size = [
                int(row["cpu_milli"]),
                int(row["memory_mib"]) << 20,
                int(row["num_gpu"]) * int(row["gpu_milli"]),
            ]
            assert [pod.resources.get(kind, 0) for kind in ("cpu", "memory", GPU_MILLI)] == size
            assert (pod.queue == "root.best-effort") == (row["qos"] == "BE")
            assert pod is ask or not row["gpu_spec"] or nodes[pod.node]["model"] in row["gpu_spec"].split("|")
        accepted = pods[ask.id]["gpu_spec"]
        for node in snapshot.nodes:
            row = nodes[node.id]
            assert (node.capacity.get(GPU_MILLI, 0), node.labels.get(MODEL, "")) == (
                1000 * int(row["gpu"]),
                row["model"],
            )
            assert ask.selects(node) == (not accepted or row["model"] in accepted.split("|"))
        assert ask.queue == "root.latency-sensitive"
        assert not overcommitted_nodes(state)
        assert not (state.node_index.usable(ask) & state.has_room(ask.resources)).any()


def test_sizes_and_gpu_models_are_kept_and_the_ask_does_not_fit(tmp_path):
    cases = converted(trace(tmp_path), count=20)
    assert_faithful(tmp_path, cases)
    assert any("node_affinity" in case["snapshot"]["asks"][0] for case in cases)


@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (lambda text: text.replace("\n", "\r\n"), "utf-8-sig"),
        (lambda text: text.replace(",", "\t"), "utf-16"),
        (lambda text: "sep=;\nExport of 3 May\n\n" + text.replace(",", ";") + ";;;;\n", "utf-8"),
        (lambda text: text.replace(",", ", ").replace("cpu_milli", "CPU milli"), "utf-8"),
        (lambda text: text.replace(",4096,", ",4096.0,"), "utf-8"),
        (lambda text: text.replace(",4096,", ",4.096E+03,").replace(",8000,", ",8e3,"), "utf-8"),
    ],
)
def test_files_back_from_a_spreadsheet(tmp_path, change, encoding):
    clean = converted(trace(tmp_path))
    assert converted(trace(tmp_path, change(NODES), change(PODS), encoding)) == clean


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES.replace("16000", "16.000")}, "line 2: cpu_milli: '16.000' is not a whole number"),
        ({"nodes": NODES.replace("16000", "16,000")}, "line 2: has 6 cells"),
        ({"nodes": NODES.replace("\nb,", "\na,")}, "line 3: sn: 'a' is there twice"),
        ({"nodes": NODES + "Total,56000,229376,6,\n"}, "line 5: sn: 'Total' has GPUs but no model"),
        ({"nodes": NODES.replace(",2,T4", ",2.5e0,T4")}, "gpu: '2.5e0' is not a whole number"),
        ({"nodes": NODES.replace(",model", ",kind")}, "has no column 'model'"),
        ({"nodes": NODES.split("\n")[0]}, "has no rows"),
        ({"nodes": NODES.rsplit("c,", 1)[0]}, "has 2 nodes, fewer than the 3"),
        ({"pods": PODS.replace("Burstable", "Spot")}, "qos: 'Spot' is not LS"),
        ({"pods": PODS[:-25]}, "line 81"),
        ({"pods": "\n".join(PODS.split("\n")[:3])}, "no latency-sensitive pod of the trace is left waiting"),
    ],
)
def test_a_damaged_trace_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        converted(trace(tmp_path, **files))


def test_a_folder_without_the_trace(tmp_path):
    with pytest.raises(InputError, match="has neither"):
        converted(tmp_path)


@pytest.mark.public
def test_the_real_trace():
    folder = Path(os.environ["PUBLIC_DATA"]) / "alibaba-gpu-2023"
    cases = converted(folder, count=60, nodes=20)
    assert_faithful(folder, cases)
    summary = report(cases).summary
    assert (summary.cases, summary.unproven) == (60, 0)
    assert all(summary.verdicts[verdict] for verdict in ("optimal", "excess", "missed"))
    assert len(converted(folder / POD_LISTS[1], count=1, nodes=200)[0]["snapshot"]["nodes"]) == 200


def test_a_replay_keeps_the_traces_gaps_and_durations(tmp_path):
    (case,) = generate("alibaba-replay", trace=trace(tmp_path), count=1, nodes=3, seconds=40)
    workload = load(case["workload"])
    assert workload.allocations and workload.arrivals
    starts = {}
    for pod in (*workload.allocations, *workload.arrivals):
        _, number, stretch = pod.id.split("-")
        assert pod.runs_for == 900 + 49 * int(number)
        if pod in workload.arrivals:
            assert starts.setdefault(stretch, pod.created - int(number)) == pod.created - int(number)
    assert report([case]).runs[0].seconds == 40
