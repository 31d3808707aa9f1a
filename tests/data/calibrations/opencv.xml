<?xml version="1.0"?>
<opencv_storage>
<calibration_time>"Mon Jan  5 10:00:00 2026"</calibration_time>
<image_width>640</image_width>
<image_height>480</image_height>
<board_width>9</board_width>
<!-- flags: +fix_k4 +fix_k5 -->
<flags>6144</flags>
<fisheye_model>0</fisheye_model>
<camera_matrix type_id="opencv-matrix">
  <rows>3</rows>
  <cols>3</cols>
  <dt>d</dt>
  <data>
    452.5 0. 323.25 0. 451.75 236.5 0. 0. 1.</data></camera_matrix>
<distortion_coefficients type_id="opencv-matrix">
  <rows>5</rows>
  <cols>1</cols>
  <dt>d</dt>
  <data>
    -0.28000000000000003 0.089999999999999997 0.00080000000000000004
    -0.00050000000000000001 0.</data></distortion_coefficients>
<!-- a set of 6-tuples (rotation vector + translation vector) for each view -->
<avg_reprojection_error>0.25</avg_reprojection_error>
</opencv_storage>
