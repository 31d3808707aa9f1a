// SPDX-License-Identifier: MPL-2.0

use fastrand::Rng;

use super::*;

const CAPS: &str = "video/x-raw(memory:CUDAMemory), format=(string)NV12, width=(int)64, height=(int)48, \
                    framerate=(fraction)30/1, colorimetry=(string)bt709";

fn rng() -> Rng {
    Rng::with_seed(std::env::var("TEST_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn any_message(rng: &mut Rng) -> Message {
    let name = if rng.bool() { Name::Number(rng.u32(..)) } else { Name::Handle([0; 64].map(|_| rng.u8(..))) };
    let [size, allocated, pitch, offsets @ ..] = [0; 7].map(|_| rng.u32(..));
    match rng.u8(..10) {
        0 => Message::Config { pid: size, mode: if rng.bool() { Mode::Mmap } else { Mode::Legacy }, caps: CAPS.into() },
        1 => Message::NeedData,
        2 => Message::ReadDone,
        3 => Message::Release(name),
        4 => Message::Eos,
        5 => Message::Fin,
        _ => Message::HaveData(Offer {
            time: rng.u64(..),
            placement: Placement { size, allocated, pitch, offsets },
            name,
            caps: rng.bool().then(|| CAPS.into()),
            metas: (0..rng.usize(..40)).map(|_| rng.u8(..)).collect(),
        }),
    }
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=bytes.len());
        let end = bytes.len().min(at + 4);
        match rng.u8(..4) {
            0 => bytes.insert(at, rng.u8(..)),
            1 => drop(bytes.drain(at..end)),
            2 => bytes[at..end].iter_mut().take(1).for_each(|byte| *byte ^= 1 << rng.u8(..8)),
            _ => bytes[at..end].fill([0, 0x7f, 0xff][rng.usize(..3)]),
        }
    }
}

#[test]
fn a_message_is_read_back_once_it_is_whole() {
    let mut rng = rng();
    for _ in 0..500 {
        let message = any_message(&mut rng);
        let mut bytes = message.encode();
        let length = bytes.len();
        (0..length).for_each(|cut| assert_eq!(Message::decode(&bytes[..cut]), Ok(None)));
        bytes.extend(any_message(&mut rng).encode());
        assert_eq!(Message::decode(&bytes), Ok(Some((message, length))));
    }
}

#[test]
fn fuzzed_messages_are_refused_or_read_exactly() {
    let (mut rng, mut refused, mut read) = (rng(), 0, 0);
    for _ in 0..200_000 {
        let mut bytes = any_message(&mut rng).encode();
        mutate(&mut bytes, &mut rng);
        match Message::decode(&bytes) {
            Ok(Some((message, length))) => {
                assert!(length <= bytes.len());
                assert_eq!(Message::decode(&message.encode()), Ok(Some((message, length))));
                read += 1;
            }
            Ok(None) => (),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 10_000 && read > 10_000, "{refused} refused, {read} read");
}

#[test]
fn fuzzed_caps_are_refused_or_describe_a_frame() {
    gst::init().unwrap();
    let (mut rng, mut read) = (rng(), 0);
    for _ in 0..20_000 {
        let mut bytes = CAPS.as_bytes().to_vec();
        mutate(&mut bytes, &mut rng);
        bytes.push(0);
        if let Ok((caps, shape)) = text(&bytes).and_then(|text| parse_caps(&text)) {
            assert!(caps.is_fixed());
            assert_eq!(shape.layout.check(shape.info.size(), "the caps"), Ok(()));
            read += 1;
        }
    }
    assert!(read > 100, "{read} read");
    assert!(parse_caps(&format!("{CAPS}, deep={}", "{".repeat(3000))).is_err());
}
