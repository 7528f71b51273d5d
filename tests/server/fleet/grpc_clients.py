"""gRPC clients that know the daemon only through its reflection service."""

import contextlib
import socket
import struct

import grpc
import h2.connection
import h2.events
import pytest
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from processes import PATIENCE, SERVICE, TOKEN

BEARER = [("authorization", f"Bearer {TOKEN}")]
# Each channel gets a connection of its own, and takes replies of any size.
OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]


def channel_to(daemon, tcp=False):
    return grpc.insecure_channel(daemon.authority if tcp else f"unix:{daemon.socket}", OPTIONS)


class Client:
    """It takes requests as Connect's JSON."""

    def __init__(self, daemon, channel=None):
        self.channel = channel or channel_to(daemon)
        with channel_to(daemon) as own:
            pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(own))
            self.service = pool.FindServiceByName(SERVICE.strip("/"))

    def message(self, method, request):
        kind = message_factory.GetMessageClass(self.service.methods_by_name[method].input_type)
        return json_format.ParseDict(request, kind())

    def begin(self, method, request, timeout=PATIENCE, **options):
        kind = message_factory.GetMessageClass(self.service.methods_by_name[method].output_type)
        call = self.channel.unary_unary(SERVICE + method, None, kind.FromString)
        return call.future(self.message(method, request).SerializeToString(), timeout, **options)

    def __call__(self, method, request, **options):
        return self.begin(method, request, **options).result()


@contextlib.contextmanager
def fails_with(code, words=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    assert words in caught.value.details()


def framed(message, flag=0, length=None):
    return struct.pack(">BI", flag, len(message) if length is None else length) + message


class Frames:
    """An HTTP/2 connection that does only what it is told, and so can stall."""

    def __init__(self, daemon, tcp=False):
        address = tuple(daemon.authority.split(":"))
        self.socket = socket.create_connection(address, PATIENCE) if tcp else daemon.connect()
        self.h2 = h2.connection.H2Connection()
        # Streams may go on after a GOAWAY, but h2 would refuse their frames.
        machine, is_open = self.h2.state_machine, h2.connection.ConnectionState.CLIENT_OPEN
        goaway = is_open, h2.connection.ConnectionInputs.RECV_GOAWAY
        machine._transitions = machine._transitions | {goaway: (None, is_open)}
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.events = []
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def begin(self, method, body, ends=True, headers=()):
        stream = self.h2.get_next_available_stream_id()
        head = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": SERVICE + method}
        self.h2.send_headers(
            stream, (head | {"content-type": "application/grpc"} | dict(headers)).items()
        )
        self.h2.send_data(stream, body, end_stream=ends)
        self.flush()
        return stream

    def wait_for(self, kinds, stream=None):
        def is_wanted(event):
            return isinstance(event, kinds) and getattr(event, "stream_id", None) == stream

        while not any(map(is_wanted, self.events)):
            data = self.socket.recv(1 << 16)
            assert data, "the connection has ended"
            self.events += self.h2.receive_data(data)
            with contextlib.suppress(BrokenPipeError):
                self.flush()
        return next(filter(is_wanted, self.events))

    def status(self, stream):
        """gRPC's code and message."""
        self.wait_for(h2.events.StreamEnded, stream)
        with_headers = [e for e in self.events if hasattr(e, "headers") and e.stream_id == stream]
        last = dict(with_headers[-1].headers)
        return int(last[b"grpc-status"]), last.get(b"grpc-message", b"").decode()

    def close(self):
        self.socket.shutdown(socket.SHUT_RDWR)
