cam0:
  cam_overlaps: [1]
  camera_model: pinhole
  distortion_coeffs: [-0.28, 0.09, 0.0008, -0.0005]
  distortion_model: radtan
  intrinsics: [452.5, 451.75, 323.25, 236.5]
  resolution: [640, 480]
  rostopic: /cam0/image_raw
cam1:
  T_cn_cnm1:
  - [1.0, 0.0, 0.0, -0.12]
  - [0.0, 1.0, 0.0, 0.0]
  - [0.0, 0.0, 1.0, 0.0]
  - [0.0, 0.0, 0.0, 1.0]
  cam_overlaps: [0]
  camera_model: pinhole
  distortion_coeffs: [-0.03, 0.012, -0.004, 0.0006]
  distortion_model: equidistant
  intrinsics: [452.5, 451.75, 323.25, 236.5]
  resolution: [640, 480]
  rostopic: /cam1/image_raw
