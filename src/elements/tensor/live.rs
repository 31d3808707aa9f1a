// SPDX-License-Identifier: MPL-2.0
//! Which live frames belong in one batch, and which streams are worth waiting for. Times are running times.

use gst::ClockTime;

/// Frames that are further apart than this come from different clocks, so no waiting would bring them into step.
const UNRELATED: ClockTime = ClockTime::from_seconds(10);

/// Whether a stream is too slow for another to wait for. Half the rate is not.
pub fn is_slower(period: ClockTime, than: ClockTime) -> bool {
    period.nseconds() / 5 > than.nseconds() / 2
}

/// When a stream's frames come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Cadence {
    /// The caps' at first, and then a running mean: a camera's caps may say nothing, or not the truth.
    pub period: Option<ClockTime>,
    last: Option<ClockTime>,
    /// It has let a wait run out, and has sent nothing since.
    pub stalled: bool,
}

impl Cadence {
    /// Notes a frame that has been taken.
    pub fn advance(&mut self, time: Option<ClockTime>) {
        if let Some(step) =
            time.zip(self.last).and_then(|(time, last)| time.checked_sub(last)).filter(|step| !step.is_zero())
        {
            // A few lost frames must not pass for a change of rate.
            let mean = |period: ClockTime| period - period / 8 + step.min(period.saturating_mul(2)) / 8;
            self.period = Some(self.period.map_or(step.min(UNRELATED), mean));
        }
        (self.last, self.stalled) = (time, false);
    }

    pub fn restart(&mut self) {
        *self = Cadence { period: self.period, ..Cadence::default() };
    }
}

/// What a pad has next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Head {
    Frame(Option<ClockTime>),
    Empty,
    Ended,
}

/// The next batch, as it stands. The numbers are those of streams.
#[derive(Debug, PartialEq, Eq)]
pub struct Step {
    pub taken: Vec<usize>,
    /// These have no frame yet, but one that belongs here may be on its way.
    pub awaited: Vec<usize>,
    /// No frame that belongs here has a later time.
    pub end: ClockTime,
}

impl Step {
    /// The oldest frame, and those that follow within a period. A later one stays for the next batch, which is
    /// what brings a stream that has lost frames back into step.
    pub fn new(streams: &[(Head, Cadence)]) -> Step {
        let numbered = || streams.iter().enumerate();
        let mut frames: Vec<_> = numbered()
            .filter_map(|(index, (head, _))| if let Head::Frame(time) = head { Some((*time, index)) } else { None })
            .collect();
        frames.sort_unstable();
        // For each clock, its oldest frame's time and the end of its window.
        let (mut taken, mut windows) = (Vec::new(), Vec::<(ClockTime, Option<ClockTime>)>::new());
        for (time, index) in frames {
            if let Some(time) = time {
                // A little short of a period, so that rounding and jitter do not pair a frame with its successor.
                let own_end = streams[index].1.period.map(|period| time.saturating_add(period - period / 16));
                match windows.last_mut().filter(|(start, _)| time - *start < UNRELATED) {
                    Some((_, Some(end))) if time >= *end => continue,
                    Some((_, end)) => *end = own_end.into_iter().chain(*end).min(),
                    None => windows.push((time, own_end)),
                }
            }
            taken.push(index);
        }
        taken.sort_unstable();

        let (start, end) = windows.first().copied().unwrap_or_default();
        let fastest = taken.iter().filter_map(|&index| streams[index].1.period).min();
        let is_expected = |&Cadence { period, last, stalled }: &Cadence| {
            let next = last.zip(period).map(|(last, period)| last.saturating_add(period));
            !stalled
                && period.zip(fastest).is_none_or(|(period, fastest)| !is_slower(period, fastest))
                && next.zip(end).is_none_or(|(next, end)| next < end || next.saturating_sub(start) >= UNRELATED)
        };
        let awaited = numbered().filter(|(_, (head, cadence))| *head == Head::Empty && is_expected(cadence));
        Step { taken, awaited: awaited.map(|(index, _)| index).collect(), end: end.unwrap_or(start) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(milliseconds: u64) -> Option<ClockTime> {
        Some(ClockTime::from_mseconds(milliseconds))
    }

    fn stream(head: Head, period: u64, last: Option<ClockTime>) -> (Head, Cadence) {
        (head, Cadence { period: ms(period), last, stalled: false })
    }

    fn frame(time: u64) -> (Head, Cadence) {
        stream(Head::Frame(ms(time)), 40, None)
    }

    #[test]
    fn a_batch_spans_less_than_a_period_of_each_clock() {
        let step = Step::new(&[frame(130), frame(100), frame(139), frame(300), stream(Head::Frame(None), 40, None)]);
        assert_eq!((step.taken, step.end), (vec![0, 1, 4], ClockTime::from_useconds(137_500)));
        assert_eq!(Step::new(&[stream(Head::Frame(ms(0)), 1000, None), frame(500), frame(540)]).taken, [0, 1]);
        assert_eq!(Step::new(&[frame(0), frame(60_000), frame(60_010), frame(60_200)]).taken, [0, 1, 2]);
    }

    #[test]
    fn only_a_stream_that_may_fill_its_slot_is_awaited() {
        let empty = |period, last| stream(Head::Empty, period, last);
        let stalled = (Head::Empty, Cadence { stalled: true, ..empty(40, None).1 });
        let awaited = [empty(40, ms(960)), empty(80, ms(920)), empty(40, None), (Head::Empty, Cadence::default())];
        let others =
            [empty(40, ms(1000)), empty(80, ms(960)), empty(1000, None), stalled, stream(Head::Ended, 40, None)];
        assert_eq!(Step::new(&[&awaited[..], &others, &[frame(1000)]].concat()).awaited, [0, 1, 2, 3]);
    }

    #[test]
    fn the_period_follows_the_frames_but_not_a_loss() {
        let mut cadence = Cadence { period: ms(1000), ..Cadence::default() };
        (0..100).for_each(|index| cadence.advance(ms(40 * index)));
        assert_eq!(cadence.period.map(ClockTime::mseconds), Some(40));
        cadence.advance(ms(9000));
        assert_eq!(cadence.period.map(ClockTime::mseconds), Some(45));
    }
}
