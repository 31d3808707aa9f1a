# SPDX-License-Identifier: MPL-2.0
"""A camera on the loopback address: `rtsp_server.py PORT WIDTH HEIGHT`. It prints its port once it listens."""

import sys

import gi

gi.require_versions({"Gst": "1.0", "GstRtsp": "1.0", "GstRtspServer": "1.0"})
from gi.repository import GLib, Gst, GstRtsp, GstRtspServer


def main(port, width, height):
    Gst.init(None)
    server, factory = GstRtspServer.RTSPServer(address="127.0.0.1", service=port), GstRtspServer.RTSPMediaFactory()
    picture = f"video/x-raw,format=I420,width={width},height={height},framerate=25/1"
    factory.set_launch(f"videotestsrc is-live=true pattern=white ! {picture} ! jpegenc ! rtpjpegpay name=pay0")
    # So that no other socket is opened.
    factory.set_protocols(GstRtsp.RTSPLowerTrans.TCP)
    server.get_mount_points().add_factory("/live", factory)
    if not server.attach(None):
        sys.exit(f"port {port} is taken")
    print(server.get_bound_port(), flush=True)
    GLib.MainLoop().run()


if __name__ == "__main__":
    main(*sys.argv[1:])
