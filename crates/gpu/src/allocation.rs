//! Which cards a process may use.
//!
//! Schedulers give out cards through the variables of CUDA, ROCm and Level Zero, which Vulkan,
//! Metal and DX12 ignore. So they are applied here, by their own rules.

use wgpu::Backend;

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
/// HIP takes the first of these that is set, and counts among the cards that [`ROCR`] leaves.
const HIP: [&str; 3] = ["HIP_VISIBLE_DEVICES", CUDA, "GPU_DEVICE_ORDINAL"];
const LEVEL_ZERO: &str = "ZE_AFFINITY_MASK";
/// Slurm sets these too, and counts all the cards of the node, even those that it hides.
const SLURM: [&str; 2] = ["SLURM_STEP_GPUS", "SLURM_JOB_GPUS"];
/// Set within a job of Slurm, PBS and LSF.
const JOB_IDS: [&str; 3] = ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"];

/// A hardware adapter. One card may be several, through different interfaces or drivers.
#[derive(Clone, Debug)]
pub struct Card {
    pub vendor: u32,
    pub backend: Backend,
    /// As in `0000:01:00.0`, or empty.
    pub pci_address: String,
    /// As in `GPU-8932f937-…`.
    pub uuid: Option<String>,
}

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// A variable's name and value.
type Setting = (&'static str, String);

/// For each card, its place in the order that the allocation gives, or why it is not in it.
pub fn places(cards: &[Card], environment: Environment) -> Vec<Result<usize, String>> {
    let first_set = |names: &[&'static str]| -> Option<Setting> {
        (names.iter()).find_map(|&name| Some((name, environment(name)?)))
    };
    let has_nvidia = cards.iter().any(|card| card.vendor == NVIDIA);
    let settings_of = |vendor: u32| {
        // On a machine with an NVIDIA card, CUDA's variable applies to NVIDIA cards alone.
        let is_meant = |(name, _): &Setting| *name != CUDA || vendor == NVIDIA || !has_nvidia;
        let settings = match vendor {
            AMD => [first_set(&[ROCR]), first_set(&HIP)],
            INTEL => [first_set(&[LEVEL_ZERO, CUDA]), None],
            _ => [first_set(&[CUDA]), None],
        };
        let mut settings = Vec::from_iter(settings.into_iter().flatten().filter(is_meant));
        // Slurm gives all these variables one value, which is to be applied once.
        settings.dedup_by(|second, first| second.1 == first.1);
        settings
    };
    let place = |card: &Card| {
        let mut listed = siblings(card, cards);
        let mut settings = settings_of(card.vendor);
        if settings.is_empty() {
            let mut others = cards.iter().flat_map(|other| settings_of(other.vendor));
            match (others.next(), first_set(&SLURM), first_set(&JOB_IDS)) {
                (Some(setting), ..) => return Err(left_out_by(&setting)),
                // If it sees no more cards than it was given, the others are hidden already.
                (_, Some((_, given)), _) if listed.len() <= given.split(',').count() => {}
                (_, Some(setting), _) => settings.push(setting),
                (_, _, Some((name, _))) => {
                    return Err(format!(
                        "this job was given no GPU ({name} is set, and {CUDA} is not)"
                    ));
                }
                _ => {}
            }
        }
        let place_in = |listed: &[&Card]| listed.iter().position(|other| is_same(card, other));
        for setting in &settings {
            listed = select(&listed, &setting.1);
            place_in(&listed).ok_or_else(|| left_out_by(setting))?;
        }
        Ok(place_in(&listed).expect("a card is among its siblings"))
    };
    cards.iter().map(place).collect()
}

fn left_out_by((name, value): &Setting) -> String {
    format!("{name}={value} leaves it out")
}

fn is_same(first: &Card, second: &Card) -> bool {
    std::ptr::eq(first, second)
        || (!first.pci_address.is_empty() && first.pci_address == second.pci_address)
}

/// The cards of one vendor on one interface, in the order of the bus, which is how `nvidia-smi`
/// and schedulers number them. Vulkan's own order is arbitrary.
fn siblings<'a>(card: &Card, cards: &'a [Card]) -> Vec<&'a Card> {
    let is_sibling = |other: &&Card| (other.vendor, other.backend) == (card.vendor, card.backend);
    let mut siblings = Vec::from_iter(cards.iter().filter(is_sibling));
    siblings.sort_by_key(|card| &card.pci_address);
    siblings.dedup_by(|second, first| is_same(first, second));
    siblings
}

/// The cards that a list of indices and UUIDs names. As in CUDA, a UUID may be cut short, and the
/// list ends at the first entry that names no single card, such as `-1` or `NoDevFiles`.
fn select<'a>(cards: &[&'a Card], list: &str) -> Vec<&'a Card> {
    let named = |entry: &str| {
        let entry = entry.trim().to_lowercase();
        // Level Zero writes a card's tile as in `1.0`.
        if let Ok(index) = entry.split('.').next()?.parse::<usize>() {
            return cards.get(index).copied();
        }
        let has_it = |card: &&&Card| {
            let uuid = card.uuid.as_deref().unwrap_or_default().to_lowercase();
            entry.len() > "gpu-".len() && uuid.starts_with(&entry)
        };
        let mut matching = cards.iter().filter(has_it);
        let first = *matching.next()?;
        matching.next().is_none().then_some(first)
    };
    list.split(',').map_while(named).collect()
}

/// The card's name in its vendor's lists, if the system tells it.
pub fn uuid(adapter: &wgpu::Adapter) -> Option<String> {
    let info = adapter.get_info();
    if info.vendor == AMD {
        let path = format!("/sys/bus/pci/devices/{}/unique_id", info.device_pci_bus_id);
        let id = std::fs::read_to_string(path).ok()?;
        return Some(format!("GPU-{}", id.trim()));
    }
    let bytes = vulkan_uuid(adapter)?;
    let hex = |part: &[u8]| String::from_iter(part.iter().map(|byte| format!("{byte:02x}")));
    let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part]));
    Some(format!("GPU-{}", parts.join("-")))
}

/// On NVIDIA's driver this is the UUID that CUDA has.
#[cfg(not(target_vendor = "apple"))]
fn vulkan_uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    use ash::vk;
    // SAFETY: the adapter's handles are only read.
    let adapter = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let instance = adapter.shared_instance();
    let capabilities = adapter.physical_device_capabilities();
    let device_version = capabilities.properties().api_version;
    if instance.instance_api_version().min(device_version) < vk::API_VERSION_1_1 {
        return None;
    }
    let mut identity = vk::PhysicalDeviceIDProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut identity);
    let (instance, device) = (instance.raw_instance(), adapter.raw_physical_device());
    // SAFETY: the device is this instance's, and both have Vulkan 1.1, which brought the call.
    unsafe { instance.get_physical_device_properties2(device, &mut properties) };
    Some(identity.device_uuid)
}

#[cfg(target_vendor = "apple")]
fn vulkan_uuid(_: &wgpu::Adapter) -> Option<[u8; 16]> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn card(vendor: u32, bus: &str, uuid: &str) -> Card {
        Card {
            vendor,
            backend: Backend::Vulkan,
            pci_address: format!("0000:{bus}:00.0"),
            uuid: Some(format!("GPU-{uuid}")),
        }
    }

    /// Four cards, which the driver lists out of order. By the bus they are 2, 0, 3 and 1.
    fn node(vendor: u32) -> Vec<Card> {
        let cards = [
            ("86", "ab01"),
            ("1a", "ab02"),
            ("af", "cd03"),
            ("3b", "ef04"),
        ];
        cards.map(|(bus, uuid)| card(vendor, bus, uuid)).into()
    }

    /// `variables` are as in `A=1 B=2`.
    fn outcome(cards: &[Card], variables: &str) -> Vec<Result<usize, String>> {
        places(cards, &|name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.into())
        })
    }

    /// The buses of the usable cards, in order.
    fn usable(cards: &[Card], variables: &str) -> String {
        let placed = outcome(cards, variables).into_iter().zip(cards);
        let placed =
            placed.filter_map(|(place, card)| Some((place.ok()?, &card.pci_address[5..7])));
        let mut placed = Vec::from_iter(placed);
        placed.sort();
        Vec::from_iter(placed.iter().map(|(_, bus)| *bus)).join(" ")
    }

    #[test]
    fn cuda_lists_cards_by_index_and_uuid() {
        assert_eq!(usable(&node(NVIDIA), ""), "1a 3b 86 af");
        for (list, expected) in [
            ("0", "1a"),
            ("3,1", "af 3b"),
            ("0,2,-1,1", "1a 86"),
            ("GPU-cd03,GPU-AB01", "af 86"),
            ("GPU-e", "3b"),
            ("GPU-ab", ""),
            ("MIG-cd03", ""),
            ("4", ""),
            ("NoDevFiles", ""),
            ("", ""),
        ] {
            let variables = format!("SLURM_JOB_ID=9 {CUDA}={list}");
            assert_eq!(usable(&node(NVIDIA), &variables), expected, "{list}");
        }
        let causes = outcome(&node(NVIDIA), "CUDA_VISIBLE_DEVICES=0");
        assert_eq!(
            causes[0],
            Err("CUDA_VISIBLE_DEVICES=0 leaves it out".into())
        );
    }

    #[test]
    fn each_vendor_follows_its_own_variables() {
        let slurm = "CUDA_VISIBLE_DEVICES=2 ROCR_VISIBLE_DEVICES=2 GPU_DEVICE_ORDINAL=2";
        for (vendor, variables, expected) in [
            (AMD, "ROCR_VISIBLE_DEVICES=GPU-cd03", "af"),
            (AMD, "ROCR_VISIBLE_DEVICES=2,3 HIP_VISIBLE_DEVICES=1", "af"),
            (AMD, "GPU_DEVICE_ORDINAL=1", "3b"),
            (AMD, slurm, "86"),
            (INTEL, "ZE_AFFINITY_MASK=1.0,1.1,3", "3b af"),
            (NVIDIA, "ZE_AFFINITY_MASK=1", "1a 3b 86 af"),
            (0, "CUDA_VISIBLE_DEVICES=", ""),
        ] {
            assert_eq!(usable(&node(vendor), variables), expected, "{variables}");
        }
        let mixed = [
            vec![card(INTEL, "00", "1"), card(AMD, "05", "2")],
            node(NVIDIA),
        ]
        .concat();
        assert_eq!(usable(&mixed, "CUDA_VISIBLE_DEVICES=0"), "1a");
        assert_eq!(usable(&mixed, "ROCR_VISIBLE_DEVICES=0"), "05");
    }

    #[test]
    fn a_job_that_was_given_no_card_takes_none() {
        for job in JOB_IDS {
            for place in outcome(&node(NVIDIA), &format!("{job}=9")) {
                assert!(place.unwrap_err().contains("given no GPU"));
            }
        }
        let given = "SLURM_JOB_ID=9 SLURM_JOB_GPUS=1,2";
        assert_eq!(usable(&node(NVIDIA), given), "3b 86");
        assert_eq!(
            usable(&node(NVIDIA), &format!("{given} SLURM_STEP_GPUS=2")),
            "86"
        );
        // Where a cgroup hides the others, CUDA's numbers start again and Slurm's do not.
        let hidden = [card(NVIDIA, "86", "ab01"), card(NVIDIA, "3b", "ef04")];
        assert_eq!(usable(&hidden, given), "3b 86");
        assert_eq!(usable(&hidden, &format!("{given} {CUDA}=0,1")), "3b 86");
    }

    #[test]
    fn a_card_offered_twice_has_one_number() {
        let through_dx12 = |card| Card {
            backend: Backend::Dx12,
            ..card
        };
        let two_drivers = [node(AMD), node(AMD)].concat();
        let two_interfaces =
            [node(AMD), node(AMD).into_iter().map(through_dx12).collect()].concat();
        for cards in [two_drivers, two_interfaces] {
            assert_eq!(usable(&cards, "ROCR_VISIBLE_DEVICES=1"), "3b 3b");
        }
    }
}
