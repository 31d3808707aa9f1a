%YAML 1.2
---
calibration_time: "Mon Jan  5 10:00:00 2026"
image_width: 640
image_height: 480
board_width: 9
# flags: +fix_k4 +fix_k5
flags: 6144
fisheye_model: 0
camera_matrix: !!opencv-matrix
   rows: 3
   cols: 3
   dt: d
   data: [ 452.5, 0., 323.25, 0., 451.75, 236.5, 0., 0., 1. ]
distortion_coefficients: !!opencv-matrix
   rows: 5
   cols: 1
   dt: d
   data: [ -0.28000000000000003, 0.089999999999999997,
       0.00080000000000000004, -0.00050000000000000001, 0. ]
# a set of 6-tuples (rotation vector + translation vector) for each view
avg_reprojection_error: 0.25
