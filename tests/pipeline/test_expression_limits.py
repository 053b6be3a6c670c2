import json
import subprocess
import sys

import pytest

RUNAWAYS = [
    "[range(100000)] * 100000",
    "'x' | center(2000000000)",
    "'x' | center(width=2000000000)",
    "'x'.zfill(2000000000)",
    "'%2000000000s' % 'x'",
    "'%*s' | format(2000000000, 'x')",
    "'{:>2000000000}'.format('x')",
    "'{:{}}'.format('x', '2000000000')",
    "('{0}' * 100000).format('x' * 100000)",
    "('x' * 100000) | replace(new='y' * 100000, old='x')",
    "range(100000) | map('string') | join('x' * 100000)",
    "('x' * 100000).join('y' * 100000)",
    "('x\\n' * 100000) | indent(100000)",
    "('\\t' * 1000).expandtabs(10000000)",
    "('a' * 100000).translate({97: 'b' * 100000})",
    "[1] | batch(2000000000, 0) | list",
    "[1] | slice(2000000000) | list",
    "range(100000) | map('center', 1000000) | list",
    "((9 ** 999) ** 999) ** 999",
    "'1e999999999' | int",
    "1 | round(-2000000000)",
    "([[0] * 4] * 40000) | sum(start=[])",
    "('a' * 3000000).strip('b' * 3000000 ~ 'a')",
    "('a' * 5000000) | wordwrap(1)",
    "{}.fromkeys(range(100000), range(100000))",
    " ~ ".join(["params.large"] * 500),
    "[" + ", ".join(["params.large[1:]"] * 500) + "]",
    "range(100000) | select('in', [-1] * 200000) | list",
]


def check(file):
    # Not through preexec_fn, which can deadlock in a process that has threads.
    little_memory = ["bash", "-c", f'ulimit -d {700 << 10} && exec "$@"', "bash"]
    command = [*little_memory, sys.executable, "-m", "bucketline", "check", str(file)]
    return subprocess.run(command, capture_output=True, text=True, timeout=150)


@pytest.mark.slow
def test_check_refuses_each_runaway_expression_in_little_memory(tmp_path):
    nodes = [{"id": f"n{n}", "put": {"key": "a", "data": f"{{{{ {each} }}}}"}} for n, each in enumerate(RUNAWAYS)]
    (file := tmp_path / "p.yaml").write_text(json.dumps({"params": {"large": "{{ 'x' * 5000000 }}"}, "nodes": nodes}))
    done = check(file)
    refusals = [line for line in done.stderr.splitlines() if "too large" in line or "too long" in line]
    assert done.returncode == 2
    assert [each for each in RUNAWAYS if not any(each in line for line in refusals)] == []


@pytest.mark.parametrize("doubled", ['"{{ params.P }}{{ params.P }}"', '["{{ params.P }}", "{{ params.P }}"]'])
def test_check_refuses_params_that_each_double_the_last(tmp_path, doubled):
    params = "".join(f"  p{n + 1}: {doubled.replace('P', f'p{n}')}\n" for n in range(34))
    (file := tmp_path / "p.yaml").write_text(f"params:\n  p0: {'x' * 500}\n{params}nodes:\n- id: a\n  list: in/\n")
    done = check(file)
    assert (done.returncode, "too large" in done.stderr) == (2, True)


def test_a_large_result_of_a_node_can_be_worked_on(pipeline):
    (pipeline.folder / "in.txt").write_text("ab" * (6 << 20))
    pipeline.run("""
        nodes:
          - id: a
            get: in.txt
          - id: b
            put: {key: out.txt, data: "{{ nodes.a.result.data | b64decode | upper | replace('A', 'xy') | trim }}!"}
    """).raise_for_failure()
    written = (pipeline.folder / "out.txt").read_text()
    assert (written.count("xyB"), written[3 * (6 << 20) :]) == (6 << 20, "!")


@pytest.mark.parametrize(
    "place",
    [
        'nodes: [{id: a, list: "gs://drop/"}, {id: b, when: "{{ nodes.a.result.count }}", %s}]',
        'nodes: [{id: a, list: "gs://drop/"}]\non_failure: [{id: b, %s}]',
    ],
)
def test_a_runaway_is_refused_also_in_a_node_that_may_not_run(pipeline, place):
    [(_, _, message)] = pipeline.mistakes(place % """fail: "{{ 'x' | center(2000000000) }}" """)
    assert "too large" in message
    assert pipeline.mistakes(place % 'fail: "{{ env.NOT_SET }}"') == []
