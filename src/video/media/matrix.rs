// SPDX-License-Identifier: MPL-2.0
//! Affine maps of three channels.

/// Three rows of three coefficients and an offset.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Affine(pub [[f64; 4]; 3]);

/// A sum this much smaller than its terms is a zero. Kernels skip the work for exact zeros.
const CANCELLED: f64 = 1e-12;

const CHANNELS: [usize; 3] = [0, 1, 2];

impl Affine {
    pub const IDENTITY: Affine = Affine([[1.0, 0.0, 0.0, 0.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0]]);

    pub fn linear(rows: [[f64; 3]; 3]) -> Self {
        Affine(rows.map(|[a, b, c]| [a, b, c, 0.0]))
    }

    /// Each channel times its gain, plus its offset.
    pub fn diagonal(gain_and_offset: [(f64, f64); 3]) -> Self {
        Affine(CHANNELS.map(|c| {
            let mut row = [0.0; 4];
            (row[c], row[3]) = gain_and_offset[c];
            row
        }))
    }

    pub fn scaling(gains: [f64; 3]) -> Self {
        Self::diagonal(gains.map(|gain| (gain, 0.0)))
    }

    pub fn apply(&self, v: [f64; 3]) -> [f64; 3] {
        self.0.map(|row| row[0] * v[0] + row[1] * v[1] + row[2] * v[2] + row[3])
    }

    /// This map followed by `next`.
    pub fn then(&self, next: &Affine) -> Self {
        Affine(next.0.map(|row| {
            [0, 1, 2, 3].map(|k| {
                let terms = CHANNELS.map(|c| row[c] * self.0[c][k]);
                let sum = terms.iter().sum::<f64>() + if k == 3 { row[3] } else { 0.0 };
                if sum.abs() <= CANCELLED * terms.iter().map(|term| term.abs()).sum::<f64>() { 0.0 } else { sum }
            })
        }))
    }

    pub fn inverse(&self) -> Self {
        let at = |r: usize, c: usize| self.0[r % 3][c % 3];
        let cofactor = |r: usize, c: usize| {
            let (plus, minus) = (at(r + 1, c + 1) * at(r + 2, c + 2), at(r + 1, c + 2) * at(r + 2, c + 1));
            if (plus - minus).abs() <= CANCELLED * plus.abs() { 0.0 } else { plus - minus }
        };
        let determinant: f64 = CHANNELS.iter().map(|&c| at(0, c) * cofactor(0, c)).sum();
        let linear = Self::linear(CHANNELS.map(|r| CHANNELS.map(|c| cofactor(c, r) / determinant)));
        Self::diagonal(self.0.map(|row| (1.0, -row[3]))).then(&linear)
    }
}
