import sys

from aioev.cli.compare import processes

MIB = 1 << 20


def test_the_cpu_time_of_an_orphan_counts():
    source = """if True:
        import os, time
        done, held_open = os.pipe()
        if os.fork() == 0:
            while time.process_time() < 0.1:
                pass
        else:
            os.close(held_open)
            os.read(done, 1)  # Outlast the child without reaping it.
    """
    assert processes.run([sys.executable, "-c", source]).cpu_seconds >= 0.1


def test_peak_memory_is_the_programs_and_not_ours():
    ballast = b"x" * (200 * MIB)
    small = processes.run([sys.executable, "-c", "pass"]).peak_memory_bytes
    large = processes.run([sys.executable, "-c", f"b'x' * {100 * MIB}"]).peak_memory_bytes
    assert small < 100 * MIB < large < len(ballast)
