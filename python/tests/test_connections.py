"""A call that soon follows another uses its connection."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from harness import Server, free_addresses, wait_until

import flightsrv


def peers_of(server, calls):
    def found():
        lines = map(json.loads, server.log.read_text().split("\n")[:-1])
        return [line["peer"] for line in lines if line.get("method") == "DoGet"]

    wait_until(lambda: len(found()) == calls)
    return found()


def is_connected(peer):
    port = f":{int(peer.rpartition(':')[2]):04X}"
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return any(local.endswith(port) and state == "01" for _, local, _, state, *_ in sockets)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_calls_share_a_connection_until_a_pause_or_a_fork(tmp_path):
    with Server(tmp_path, "--log-format", "json", listen=free_addresses(1)[0]) as server:
        data = flightsrv.make_converter({"id": np.arange(50)}, server=server.uri)
        assert [data[i]["id"] for i in range(20)] == list(range(20))
        peers = peers_of(server, 20)
        assert len(set(peers)) < 10
        wait_until(lambda: not is_connected(peers[-1]))

        assert data[0]["id"] == 0
        if (child := os.fork()) == 0:
            os._exit(int(data[7]["id"]))
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
        assert len(set(peers_of(server, 22)[-2:])) == 2


def test_a_call_after_a_restart_needs_no_time_to_reconnect(tmp_path):
    (address,) = free_addresses(1)
    with Server(tmp_path, listen=address) as first:
        data = flightsrv.make_converter({"id": np.arange(50)}, server=first.uri, reconnect_timeout=0)
        assert data[1]["id"] == 1
        first.process.kill()
        first.process.wait()
    with Server(tmp_path, listen=address):
        assert data[2]["id"] == 2
