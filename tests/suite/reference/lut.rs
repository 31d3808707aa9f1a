// SPDX-License-Identifier: MPL-2.0

//! A LUT, and the plain `.cube` files that the tests write for one.

use std::fmt::Write;

#[derive(Clone, Debug)]
pub struct Table {
    pub points: usize,
    pub range: [f64; 2],
    pub rows: Vec<[f64; 3]>,
}

impl Table {
    /// `value` is given the inputs. With three `axes` it is a cube, and with one a curve for each channel.
    pub fn of(axes: u32, points: usize, range: [f64; 2], mut value: impl FnMut([f64; 3]) -> [f64; 3]) -> Self {
        let input = |index: usize| range[0] + (range[1] - range[0]) * (index % points) as f64 / (points - 1) as f64;
        let rows = (0..points.pow(axes)).map(|row| value([0, 1, 2].map(|c| input(row / points.pow(c % axes)))));
        Self { points, range, rows: rows.collect() }
    }

    fn place(&self, input: f64) -> f64 {
        ((input - self.range[0]) / (self.range[1] - self.range[0])).clamp(0.0, 1.0) * (self.points - 1) as f64
    }

    fn along_curves(&self, rgb: [f64; 3]) -> [f64; 3] {
        [0, 1, 2].map(|c| {
            let place = self.place(rgb[c]);
            let [below, above] = [place.floor(), place.ceil()].map(|index| self.rows[index as usize][c]);
            below + (above - below) * place.fract()
        })
    }

    /// The cell is cut into six tetrahedra round its grey diagonal. This walks the edges of the one that holds `rgb`.
    fn in_cube(&self, rgb: [f64; 3]) -> [f64; 3] {
        let place = rgb.map(|input| self.place(input));
        let at = |[r, g, b]: [f64; 3]| self.rows[(b as usize * self.points + g as usize) * self.points + r as usize];
        let (mut corner, mut axes) = (place.map(f64::floor), [0, 1, 2]);
        axes.sort_by(|&a, &b| place[b].fract().total_cmp(&place[a].fract()));
        axes.into_iter().fold(at(corner), |sum, axis| {
            let from = at(corner);
            corner[axis] = place[axis].ceil();
            [0, 1, 2].map(|c| sum[c] + (at(corner)[c] - from[c]) * place[axis].fract())
        })
    }
}

#[derive(Clone, Debug)]
pub struct Lut {
    pub shaper: Option<Table>,
    pub cube: Option<Table>,
}

impl Lut {
    /// A strong look, with a contrast curve and channels that cross. It stays within 0 to 1.
    pub fn look(points: usize) -> Self {
        let curve = |x: f64| x * x * (3.0 - 2.0 * x);
        let look = |[r, g, b]: [f64; 3]| {
            [curve(0.8 * r + 0.2 * g * b), 0.7 * curve(g) + 0.3 * r, 0.9 * b * b + 0.1 * (1.0 - g)]
        };
        Self { shaper: None, cube: Some(Table::of(3, points, [0.0, 1.0], look)) }
    }

    pub fn apply(&self, rgb: [f64; 3]) -> [f64; 3] {
        let shaped = self.shaper.as_ref().map_or(rgb, |shaper| shaper.along_curves(rgb));
        self.cube.as_ref().map_or(shaped, |cube| cube.in_cube(shaped))
    }

    pub fn text(&self) -> String {
        let (mut head, mut rows) = (String::new(), String::new());
        for (axes, table) in [(1, &self.shaper), (3, &self.cube)] {
            let Some(Table { points, range: [low, high], rows: values }) = table else { continue };
            writeln!(head, "LUT_{axes}D_SIZE {points}\nLUT_{axes}D_INPUT_RANGE {low} {high}").unwrap();
            values.iter().for_each(|[r, g, b]| writeln!(rows, "{r:.6} {g:.6} {b:.6}").unwrap());
        }
        head + &rows
    }

    /// Takes only what [`Lut::text`] writes.
    pub fn read(path: &str) -> Self {
        let text = std::fs::read_to_string(path).unwrap();
        let mut words = text.split_whitespace().peekable();
        let mut head = |keyword| {
            words.next_if_eq(&keyword)?;
            Some([0, 1, 0].map(|skipped| words.nth(skipped).unwrap().parse::<f64>().unwrap()))
        };
        let [shaper, cube] = [(1, head("LUT_1D_SIZE")), (3, head("LUT_3D_SIZE"))].map(|(axes, head)| {
            let row = |_| [(); 3].map(|()| words.next().unwrap().parse().unwrap());
            head.map(|[points, low, high]| Table::of(axes, points as usize, [low, high], row))
        });
        Self { shaper, cube }
    }
}
