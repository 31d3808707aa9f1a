header:
  stamp:
    sec: 1767607200
    nanosec: 0
  frame_id: camera
height: 480
width: 640
distortion_model: plumb_bob
d:
- -0.28
- 0.09
- 0.0008
- -0.0005
- 0.0
k:
- 452.5
- 0.0
- 323.25
- 0.0
- 451.75
- 236.5
- 0.0
- 0.0
- 1.0
r:
- 0.9998
- -0.02
- 0.0
- 0.02
- 0.9998
- 0.0
- 0.0
- 0.0
- 1.0
p:
- 400.0
- 0.0
- 325.5
- -48.0
- 0.0
- 400.0
- 235.5
- 0.0
- 0.0
- 0.0
- 1.0
- 0.0
binning_x: 0
binning_y: 0
roi:
  x_offset: 0
  y_offset: 0
  height: 0
  width: 0
  do_rectify: false
---
