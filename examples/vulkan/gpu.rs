// SPDX-License-Identifier: MPL-2.0
//! A Vulkan device whose memory and semaphores can be shared.
//!
//! Each `unsafe` here rests on one thing: every object lives until the device is idle and dropped.

use std::cell::RefCell;
use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd};

use ash::{khr, vk};

use super::Result;

const MEMORY_FD: vk::ExternalMemoryHandleTypeFlags = vk::ExternalMemoryHandleTypeFlags::OPAQUE_FD;
const SEMAPHORE_FD: vk::ExternalSemaphoreHandleTypeFlags = vk::ExternalSemaphoreHandleTypeFlags::OPAQUE_FD;
const ON_DEVICE: vk::MemoryPropertyFlags = vk::MemoryPropertyFlags::DEVICE_LOCAL;

pub struct SharedSemaphore {
    raw: vk::Semaphore,
    pub descriptor: OwnedFd,
}

/// A semaphore and its value, which a binary one ignores.
pub type Point<'a> = (&'a SharedSemaphore, u64);

pub struct HostBuffer {
    pub buffer: vk::Buffer,
    pub bytes: *mut [u8],
}

#[derive(Default)]
struct Objects {
    semaphores: Vec<vk::Semaphore>,
    buffers: Vec<vk::Buffer>,
    images: Vec<vk::Image>,
    memories: Vec<vk::DeviceMemory>,
}

pub struct Gpu {
    pub device: ash::Device,
    pub family: u32,
    queue: vk::Queue,
    commands: vk::CommandPool,
    memory: vk::PhysicalDeviceMemoryProperties,
    objects: RefCell<Objects>,
    instance: ash::Instance,
    _library: ash::Entry,
}

impl Gpu {
    pub fn new(uuid: [u8; 16]) -> Result<Self> {
        // SAFETY: see the top.
        unsafe {
            let library = ash::Entry::load()?;
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance =
                library.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let is_cudas = |&physical: &vk::PhysicalDevice| {
                let mut identity = vk::PhysicalDeviceIDProperties::default();
                let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identity);
                instance.get_physical_device_properties2(physical, &mut properties);
                identity.device_uuid == uuid
            };
            let devices = instance.enumerate_physical_devices()?;
            let missing = format!("none of Vulkan's {} devices is CUDA's device 0", devices.len());
            let physical = devices.into_iter().find(is_cudas).ok_or(missing)?;
            let families = instance.get_physical_device_queue_family_properties(physical);
            let draws = vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE;
            let family =
                families.iter().position(|family| family.queue_flags.intersects(draws)).ok_or("no queue")? as u32;

            let queues = [vk::DeviceQueueCreateInfo::default().queue_family_index(family).queue_priorities(&[1.0])];
            let extensions = [khr::external_memory_fd::NAME.as_ptr(), khr::external_semaphore_fd::NAME.as_ptr()];
            let mut features = vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
            let device = instance.create_device(physical, &info.push_next(&mut features), None)?;
            Ok(Gpu {
                family,
                queue: device.get_device_queue(family, 0),
                commands: device
                    .create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(family), None)?,
                memory: instance.get_physical_device_memory_properties(physical),
                objects: RefCell::default(),
                device,
                instance,
                _library: library,
            })
        }
    }

    pub fn semaphore(&self, timeline: bool) -> Result<SharedSemaphore> {
        let kind = if timeline { vk::SemaphoreType::TIMELINE } else { vk::SemaphoreType::BINARY };
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(kind);
        let mut export = vk::ExportSemaphoreCreateInfo::default().handle_types(SEMAPHORE_FD);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind).push_next(&mut export);
        // SAFETY: see the top; the descriptor is new.
        unsafe {
            let raw = self.device.create_semaphore(&info, None)?;
            self.objects.borrow_mut().semaphores.push(raw);
            let which = vk::SemaphoreGetFdInfoKHR::default().semaphore(raw).handle_type(SEMAPHORE_FD);
            let descriptor =
                khr::external_semaphore_fd::Device::new(&self.instance, &self.device).get_semaphore_fd(&which)?;
            Ok(SharedSemaphore { raw, descriptor: OwnedFd::from_raw_fd(descriptor) })
        }
    }

    fn allocate(
        &self,
        needs: vk::MemoryRequirements,
        flags: vk::MemoryPropertyFlags,
        info: vk::MemoryAllocateInfo,
    ) -> Result<vk::DeviceMemory> {
        let suits = |&index: &u32| {
            needs.memory_type_bits >> index & 1 == 1
                && self.memory.memory_types[index as usize].property_flags.contains(flags)
        };
        let index = (0..self.memory.memory_type_count).find(suits).ok_or("no memory type suits")?;
        // SAFETY: see the top.
        let memory =
            unsafe { self.device.allocate_memory(&info.allocation_size(needs.size).memory_type_index(index), None) }
                .map_err(|error| format!("cannot allocate or import {} bytes of type {index}: {error}", needs.size))?;
        self.objects.borrow_mut().memories.push(memory);
        Ok(memory)
    }

    fn allocate_shared(
        &self,
        needs: vk::MemoryRequirements,
        mut owner: vk::MemoryDedicatedAllocateInfo,
    ) -> Result<(vk::DeviceMemory, OwnedFd)> {
        let mut export = vk::ExportMemoryAllocateInfo::default().handle_types(MEMORY_FD);
        let info = vk::MemoryAllocateInfo::default().push_next(&mut export).push_next(&mut owner);
        let memory = self.allocate(needs, ON_DEVICE, info)?;
        let which = vk::MemoryGetFdInfoKHR::default().memory(memory).handle_type(MEMORY_FD);
        // SAFETY: see the top; the descriptor is new.
        unsafe {
            let descriptor =
                khr::external_memory_fd::Device::new(&self.instance, &self.device).get_memory_fd(&which)?;
            Ok((memory, OwnedFd::from_raw_fd(descriptor)))
        }
    }

    fn buffer(&self, size: u64, shared: bool) -> Result<(vk::Buffer, vk::MemoryRequirements)> {
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(MEMORY_FD);
        let usage = vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST;
        let info = vk::BufferCreateInfo::default().size(size).usage(usage);
        // SAFETY: see the top.
        unsafe {
            let buffer = self.device.create_buffer(&if shared { info.push_next(&mut external) } else { info }, None)?;
            self.objects.borrow_mut().buffers.push(buffer);
            Ok((buffer, self.device.get_buffer_memory_requirements(buffer)))
        }
    }

    /// With its allocation's descriptor and size.
    pub fn shared_buffer(&self, size: usize) -> Result<(vk::Buffer, OwnedFd, u64)> {
        let (buffer, needs) = self.buffer(size as u64, true)?;
        let (memory, descriptor) =
            self.allocate_shared(needs, vk::MemoryDedicatedAllocateInfo::default().buffer(buffer))?;
        // SAFETY: see the top.
        unsafe { self.device.bind_buffer_memory(buffer, memory, 0) }?;
        Ok((buffer, descriptor, needs.size))
    }

    /// RGBA, with its allocation's descriptor and size.
    pub fn shared_image(&self, extent: vk::Extent3D) -> Result<(vk::Image, OwnedFd, u64)> {
        let mut external = vk::ExternalMemoryImageCreateInfo::default().handle_types(MEMORY_FD);
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(vk::Format::R8G8B8A8_UNORM)
            .extent(extent)
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .tiling(vk::ImageTiling::OPTIMAL)
            .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST | vk::ImageUsageFlags::SAMPLED)
            .push_next(&mut external);
        // SAFETY: see the top.
        unsafe {
            let image = self.device.create_image(&info, None)?;
            self.objects.borrow_mut().images.push(image);
            let needs = self.device.get_image_memory_requirements(image);
            let (memory, descriptor) =
                self.allocate_shared(needs, vk::MemoryDedicatedAllocateInfo::default().image(image))?;
            self.device.bind_image_memory(image, memory, 0)?;
            Ok((image, descriptor, needs.size))
        }
    }

    pub fn import_buffer(&self, descriptor: OwnedFd, size: u64) -> Result<vk::Buffer> {
        let (buffer, needs) = self.buffer(size, true)?;
        let mut import = vk::ImportMemoryFdInfoKHR::default().handle_type(MEMORY_FD).fd(descriptor.into_raw_fd());
        let memory = self.allocate(needs, ON_DEVICE, vk::MemoryAllocateInfo::default().push_next(&mut import))?;
        // SAFETY: see the top.
        unsafe { self.device.bind_buffer_memory(buffer, memory, 0) }?;
        Ok(buffer)
    }

    pub fn host_buffer(&self, size: usize) -> Result<HostBuffer> {
        use vk::MemoryPropertyFlags as Flags;
        let (buffer, needs) = self.buffer(size as u64, false)?;
        let flags = Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
        let memory = self.allocate(needs, flags, vk::MemoryAllocateInfo::default())?;
        // SAFETY: see the top.
        let start = unsafe {
            self.device.bind_buffer_memory(buffer, memory, 0)?;
            self.device.map_memory(memory, 0, vk::WHOLE_SIZE, vk::MemoryMapFlags::empty())?
        };
        Ok(HostBuffer { buffer, bytes: std::ptr::slice_from_raw_parts_mut(start.cast(), size) })
    }

    /// Sleeps until all submitted work is done.
    pub fn read(&self, buffer: &HostBuffer) -> Result<Vec<u8>> {
        // SAFETY: see the top; nothing writes the buffer once the device is idle.
        unsafe {
            self.device.device_wait_idle()?;
            Ok((*buffer.bytes).to_vec())
        }
    }

    /// Queues what `record` records between two semaphores, and does not wait.
    pub fn submit(&self, wait: Option<Point>, signal: Point, record: impl FnOnce(vk::CommandBuffer)) -> Result<()> {
        let (waits, wait_values): (Vec<_>, Vec<_>) =
            wait.iter().map(|(semaphore, value)| (semaphore.raw, value)).unzip();
        let (signals, signal_values) = ([signal.0.raw], [signal.1]);
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&signal_values);
        // SAFETY: see the top.
        unsafe {
            let one = vk::CommandBufferAllocateInfo::default().command_pool(self.commands).command_buffer_count(1);
            let commands = self.device.allocate_command_buffers(&one)?;
            self.device.begin_command_buffer(commands[0], &vk::CommandBufferBeginInfo::default())?;
            record(commands[0]);
            self.device.end_command_buffer(commands[0])?;
            let info = vk::SubmitInfo::default()
                .wait_semaphores(&waits)
                .wait_dst_stage_mask(&stages)
                .command_buffers(&commands)
                .signal_semaphores(&signals)
                .push_next(&mut values);
            Ok(self.device.queue_submit(self.queue, &[info], vk::Fence::null())?)
        }
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        let (device, objects) = (&self.device, self.objects.take());
        // SAFETY: nothing uses the objects once the device is idle.
        unsafe {
            let _ = device.device_wait_idle();
            objects.semaphores.into_iter().for_each(|semaphore| device.destroy_semaphore(semaphore, None));
            objects.buffers.into_iter().for_each(|buffer| device.destroy_buffer(buffer, None));
            objects.images.into_iter().for_each(|image| device.destroy_image(image, None));
            objects.memories.into_iter().for_each(|memory| device.free_memory(memory, None));
            device.destroy_command_pool(self.commands, None);
            device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}
