// SPDX-License-Identifier: MPL-2.0
//! A patterned square that moves over a changing background. Clears and copies draw it, so it needs no shader.

use std::os::fd::OwnedFd;

use ash::vk::{self, AccessFlags, ImageLayout, PipelineStageFlags};

use super::Result;
use super::gpu::{Gpu, HostBuffer, Point};

pub const WIDTH: usize = 640;
pub const HEIGHT: usize = 360;
pub const FRAME_BYTES: usize = WIDTH * HEIGHT * 4;
const SQUARE: usize = 200;

const COLOUR: vk::ImageAspectFlags = vk::ImageAspectFlags::COLOR;
const LAYER: vk::ImageSubresourceLayers =
    vk::ImageSubresourceLayers { aspect_mask: COLOUR, mip_level: 0, base_array_layer: 0, layer_count: 1 };
const WHOLE: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: COLOUR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

fn background(frame: usize) -> [u8; 4] {
    [(frame * 8) as u8, 90, (255 - frame * 5) as u8, 255]
}

fn corner(frame: usize) -> [usize; 2] {
    [frame * 13 % (WIDTH - SQUARE), frame * 5 % (HEIGHT - SQUARE)]
}

fn pattern(x: usize, y: usize) -> [u8; 4] {
    [x as u8, y as u8, (x * y) as u8, 255]
}

pub fn check_bgra(frame: usize, bytes: &[u8], stride: usize) -> Result<()> {
    let [left, top] = corner(frame);
    for (y, x) in (0..HEIGHT).flat_map(|y| (0..WIDTH).map(move |x| (y, x))) {
        let inside = (left..left + SQUARE).contains(&x) && (top..top + SQUARE).contains(&y);
        let [r, g, b, a] = if inside { pattern(x - left, y - top) } else { background(frame) };
        let (got, wanted) = (&bytes[y * stride + x * 4..][..4], [b, g, r, a]);
        if got != wanted {
            return Err(format!("frame {frame} has {got:?} at {x},{y}, not {wanted:?}").into());
        }
    }
    Ok(())
}

fn extent(width: usize, height: usize) -> vk::Extent3D {
    vk::Extent3D { width: width as u32, height: height as u32, depth: 1 }
}

/// An image to draw on. CUDA gets that, or else a buffer that it is copied to.
pub struct Target {
    image: vk::Image,
    buffer: Option<vk::Buffer>,
    pub descriptor: OwnedFd,
    pub size: u64,
}

pub struct Scene<'a> {
    pub gpu: &'a Gpu,
    square: HostBuffer,
}

impl<'a> Scene<'a> {
    pub fn new(gpu: &'a Gpu) -> Result<Self> {
        let pixels: Vec<u8> = (0..SQUARE * SQUARE).flat_map(|index| pattern(index % SQUARE, index / SQUARE)).collect();
        let square = gpu.host_buffer(pixels.len())?;
        // SAFETY: the buffer is mapped, and no work uses it yet.
        unsafe { (*square.bytes).copy_from_slice(&pixels) };
        Ok(Scene { gpu, square })
    }

    pub fn target(&self, linear: bool) -> Result<Target> {
        let (image, descriptor, size) = self.gpu.shared_image(extent(WIDTH, HEIGHT))?;
        if !linear {
            return Ok(Target { image, buffer: None, descriptor, size });
        }
        let (buffer, descriptor, size) = self.gpu.shared_buffer(FRAME_BYTES)?;
        Ok(Target { image, buffer: Some(buffer), descriptor, size })
    }

    /// Orders all earlier work before all later, the host's reads included.
    fn barrier(
        &self,
        commands: vk::CommandBuffer,
        buffers: &[vk::BufferMemoryBarrier],
        images: &[vk::ImageMemoryBarrier],
    ) {
        let later = AccessFlags::MEMORY_READ | AccessFlags::MEMORY_WRITE | AccessFlags::HOST_READ;
        let all = [vk::MemoryBarrier::default().src_access_mask(AccessFlags::MEMORY_WRITE).dst_access_mask(later)];
        let (before, flags) = (PipelineStageFlags::ALL_COMMANDS, vk::DependencyFlags::empty());
        let after = before | PipelineStageFlags::HOST;
        // SAFETY: `commands` is being recorded, and the objects live as long as the device.
        unsafe { self.gpu.device.cmd_pipeline_barrier(commands, before, after, flags, &all, buffers, images) };
    }

    fn handover(buffer: vk::Buffer, from: u32, to: u32) -> vk::BufferMemoryBarrier<'static> {
        let barrier = vk::BufferMemoryBarrier::default().buffer(buffer).size(vk::WHOLE_SIZE);
        let barrier = barrier.src_access_mask(AccessFlags::MEMORY_WRITE).dst_access_mask(AccessFlags::MEMORY_READ);
        barrier.src_queue_family_index(from).dst_queue_family_index(to)
    }

    pub fn draw(&self, target: &Target, frame: usize, wait: Option<Point>, signal: Point) -> Result<()> {
        let (device, family, image, general) = (&self.gpu.device, self.gpu.family, target.image, ImageLayout::GENERAL);
        let change = vk::ImageMemoryBarrier::default()
            .image(image)
            .subresource_range(WHOLE)
            .new_layout(general)
            .src_access_mask(AccessFlags::MEMORY_WRITE)
            .dst_access_mask(AccessFlags::MEMORY_WRITE)
            .src_queue_family_index(family);
        let colour = vk::ClearColorValue { float32: background(frame).map(|value| f32::from(value) / 255.0) };
        let ([x, y], copy) =
            (corner(frame).map(|at| at as i32), vk::BufferImageCopy::default().image_subresource(LAYER));
        let square = copy.image_offset(vk::Offset3D { x, y, z: 0 }).image_extent(extent(SQUARE, SQUARE));
        // SAFETY: `commands` is being recorded, and the objects live as long as the device.
        self.gpu.submit(wait, signal, |commands| unsafe {
            // The old picture is discarded, so there is nothing to take back from CUDA.
            self.barrier(commands, &[], &[change.old_layout(ImageLayout::UNDEFINED).dst_queue_family_index(family)]);
            device.cmd_clear_color_image(commands, image, general, &colour, &[WHOLE]);
            self.barrier(commands, &[], &[]);
            device.cmd_copy_buffer_to_image(commands, self.square.buffer, image, general, &[square]);
            let Some(buffer) = target.buffer else {
                let release = change.old_layout(general).dst_queue_family_index(vk::QUEUE_FAMILY_EXTERNAL);
                return self.barrier(commands, &[], &[release]);
            };
            self.barrier(commands, &[], &[]);
            device.cmd_copy_image_to_buffer(
                commands,
                image,
                general,
                buffer,
                &[copy.image_extent(extent(WIDTH, HEIGHT))],
            );
            self.barrier(commands, &[Self::handover(buffer, family, vk::QUEUE_FAMILY_EXTERNAL)], &[]);
        })
    }

    /// Copies a frame of CUDA's, with its offset and stride, to a place in a buffer of ours.
    pub fn read(
        &self,
        source: vk::Buffer,
        (offset, stride): (usize, usize),
        (target, start): (vk::Buffer, usize),
        [wait, signal]: [Point; 2],
    ) -> Result<()> {
        let row = |y| vk::BufferCopy {
            src_offset: (offset + y * stride) as u64,
            dst_offset: (start + y * WIDTH * 4) as u64,
            size: WIDTH as u64 * 4,
        };
        let (rows, family): (Vec<_>, _) = ((0..HEIGHT).map(row).collect(), self.gpu.family);
        self.gpu.submit(Some(wait), signal, |commands| {
            self.barrier(commands, &[Self::handover(source, vk::QUEUE_FAMILY_EXTERNAL, family)], &[]);
            // SAFETY: `commands` is being recorded, and the rows lie in both buffers.
            unsafe { self.gpu.device.cmd_copy_buffer(commands, source, target, &rows) };
            self.barrier(commands, &[Self::handover(source, family, vk::QUEUE_FAMILY_EXTERNAL)], &[]);
        })
    }
}
