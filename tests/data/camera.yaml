image_width: 640
image_height: 480
camera_name: narrow_stereo/right
camera_matrix:
  rows: 3
  cols: 3
  data: [452.5    ,   0.     , 323.25   ,
           0.     , 451.75   , 236.5    ,
           0.     ,   0.     ,   1.     ]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.280000, 0.090000, 0.000800, -0.000500, 0.000000]
rectification_matrix:
  rows: 3
  cols: 3
  data: [ 0.9998, -0.02  ,  0.    ,
          0.02  ,  0.9998,  0.    ,
          0.    ,  0.    ,  1.    ]
projection_matrix:
  rows: 3
  cols: 4
  data: [400.     ,   0.     , 325.5    , -48.     ,
           0.     , 400.     , 235.5    ,   0.     ,
           0.     ,   0.     ,   1.     ,   0.     ]
