// SPDX-License-Identifier: MPL-2.0

//! Matrices between sets of primaries, from the chromaticities of ITU-T H.273.

use gst_video::VideoColorPrimaries as Primaries;

type Vector = [f64; 3];
type Matrix = [Vector; 3];

const BRADFORD: Matrix = [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]];

/// Red, green, blue and white, as (x, y).
fn chromaticities(primaries: Primaries) -> [(f64, f64); 4] {
    use Primaries::*;
    const D65: (f64, f64) = (0.3127, 0.3290);
    const C: (f64, f64) = (0.310, 0.316);
    match primaries {
        Bt709 | Unknown => [(0.64, 0.33), (0.30, 0.60), (0.15, 0.06), D65],
        Bt470m => [(0.67, 0.33), (0.21, 0.71), (0.14, 0.08), C],
        Bt470bg => [(0.64, 0.33), (0.29, 0.60), (0.15, 0.06), D65],
        Smpte170m | Smpte240m => [(0.63, 0.34), (0.31, 0.595), (0.155, 0.07), D65],
        Film => [(0.681, 0.319), (0.243, 0.692), (0.145, 0.049), C],
        Bt2020 => [(0.708, 0.292), (0.170, 0.797), (0.131, 0.046), D65],
        Adobergb => [(0.64, 0.33), (0.21, 0.71), (0.15, 0.06), D65],
        Smptest428 => [(1.0, 0.0), (0.0, 1.0), (0.0, 0.0), (1.0 / 3.0, 1.0 / 3.0)],
        Smpterp431 => [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06), (0.314, 0.351)],
        Smpteeg432 => [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06), D65],
        Ebu3213 => [(0.63, 0.34), (0.295, 0.605), (0.155, 0.077), D65],
        other => panic!("{other:?} has no chromaticities"),
    }
}

pub struct Luminance(Vector);

impl Luminance {
    pub fn new(primaries: Primaries) -> Self {
        Self(to_xyz(primaries)[1])
    }

    pub fn of(&self, rgb: Vector) -> f64 {
        dot(self.0, rgb)
    }
}

pub struct GamutChange {
    matrix: Matrix,
    luminance: Luminance,
}

impl GamutChange {
    pub fn new(from: Primaries, to: Primaries) -> Self {
        let (from, to) = (to_xyz(from), to_xyz(to));
        let [from_white, to_white] = [from, to].map(|m| apply(&BRADFORD, apply(&m, [1.0; 3])));
        let through_cones = |rgb: Vector| {
            let cones = apply(&BRADFORD, apply(&from, rgb));
            let adapted = [0, 1, 2].map(|i| cones[i] * to_white[i] / from_white[i]);
            solve(&to, solve(&BRADFORD, adapted))
        };
        let units = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        Self { matrix: transpose(units.map(through_cones)), luminance: Luminance(to[1]) }
    }

    pub fn apply(&self, rgb: Vector) -> Vector {
        let rgb = apply(&self.matrix, rgb);
        let lowest = rgb.into_iter().fold(0.0, f64::min);
        if lowest == 0.0 {
            return rgb;
        }
        let grey = self.luminance.of(rgb).max(0.0);
        rgb.map(|v| (v - lowest) * grey / (grey - lowest))
    }
}

fn to_xyz(primaries: Primaries) -> Matrix {
    let [r, g, b, white] = chromaticities(primaries).map(|(x, y)| [x, y, 1.0 - x - y]);
    let unscaled = transpose([r, g, b]);
    let gains = solve(&unscaled, white.map(|v| v / white[1]));
    unscaled.map(|row| [0, 1, 2].map(|i| row[i] * gains[i]))
}

fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

fn apply(matrix: &Matrix, vector: Vector) -> Vector {
    matrix.map(|row| dot(row, vector))
}

fn transpose(matrix: Matrix) -> Matrix {
    [0, 1, 2].map(|i| matrix.map(|row| row[i]))
}

fn determinant([a, b, c]: Matrix) -> f64 {
    let cross = [(1, 2), (2, 0), (0, 1)].map(|(i, j)| b[i] * c[j] - b[j] * c[i]);
    dot(a, cross)
}

/// Cramer's rule.
fn solve(matrix: &Matrix, right: Vector) -> Vector {
    [0, 1, 2].map(|i| {
        let mut columns = transpose(*matrix);
        columns[i] = right;
        determinant(columns) / determinant(*matrix)
    })
}

#[test]
fn bt709_to_bt2020_is_the_matrix_of_bt2087() {
    let published = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]];
    let matrix = GamutChange::new(Primaries::Bt709, Primaries::Bt2020).matrix;
    for (ours, theirs) in matrix.as_flattened().iter().zip(published.as_flattened()) {
        assert!((ours - theirs).abs() < 5e-5, "{matrix:?}");
    }
}
