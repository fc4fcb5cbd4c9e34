//! What the user has added to a run's Zarr store, such as a group of predictions. It is carried
//! over whenever the store is replaced.

use super::files::{self, found};
use super::manifest::Manifest;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};
use std::{fs, io};

const METADATA: &str = "zarr.json";

/// The files and folders of a store that its manifest does not list, without their contents.
pub struct Additions<'a> {
    store: &'a Path,
    paths: Vec<PathBuf>,
}

impl<'a> Additions<'a> {
    pub fn find(store: &'a Path, manifest: &Manifest) -> io::Result<Additions<'a>> {
        let (mut paths, mut nodes) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(node) = nodes.pop() {
            for name in files::names_in(&store.join(&node))? {
                let path = node.join(name);
                if manifest.has_node(&key(&path)) && files::is_folder(&store.join(&path))? {
                    nodes.push(path);
                } else if !manifest.draws.contains(&key(&path)) {
                    paths.push(path);
                }
            }
        }
        Ok(Additions { store, paths })
    }

    /// An addition whose name the new store needs, if there is one.
    pub fn obstacle(&self, new: &Manifest) -> Option<PathBuf> {
        let is_needed =
            |path: &&PathBuf| new.draws.contains(&key(path)) || new.has_node(&key(path));
        Some(self.store.join(self.paths.iter().find(is_needed)?))
    }

    /// Hard-links them into the new store, so that both stores have them until the exchange.
    pub fn carry(&self, new: &Path, draft: &Path) -> io::Result<()> {
        let mut nodes = Vec::new();
        for path in &self.paths {
            fs::create_dir_all(new.join(path.parent().unwrap_or(path)))?;
            self.link(path, new, &mut nodes)?;
        }
        match nodes.is_empty() {
            true => Ok(()),
            false => consolidate(new, &nodes, draft),
        }
    }

    /// It can be repeated, since a kill may have cut it short.
    fn link(&self, path: &Path, new: &Path, nodes: &mut Vec<PathBuf>) -> io::Result<()> {
        let (from, to) = (self.store.join(path), new.join(path));
        if from.symlink_metadata()?.is_dir() {
            fs::create_dir_all(&to)?;
            let mut names = files::names_in(&from)?.into_iter();
            return names.try_for_each(|name| self.link(&path.join(name), new, nodes));
        }
        if path.ends_with(METADATA) {
            nodes.extend(path.parent().map(Path::to_owned));
        }
        found(fs::remove_file(&to))?;
        // FAT and some network file systems have no hard links.
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))
    }
}

/// A path as Zarr and the manifest write it.
pub fn key(path: &Path) -> String {
    Vec::from_iter(path.iter().map(|name| name.to_string_lossy())).join("/")
}

/// Adds nodes to the root's consolidated metadata, which is all that Python's zarr reads. An array
/// whose extents differ from the rest of its group is left out, or xarray would not open the group.
fn consolidate(store: &Path, nodes: &[PathBuf], draft: &Path) -> io::Result<()> {
    let mut root: Value = serde_json::from_slice(&fs::read(store.join(METADATA))?)?;
    let Some(listed) = root["consolidated_metadata"]["metadata"].as_object_mut() else {
        return Ok(());
    };
    for node in nodes {
        let metadata: Option<Value> = files::read_json(&store.join(node).join(METADATA))?;
        if let Some(metadata) = metadata.filter(|metadata| fits(listed, node, metadata)) {
            listed.insert(key(node), metadata);
        }
    }
    // An array may have outlasted its group.
    let groups = Vec::from_iter(listed.keys().cloned());
    listed.retain(|path, _| {
        (path.rsplit_once('/')).is_none_or(|(parent, _)| groups.iter().any(|own| own == parent))
    });
    listed.sort_keys();
    fs::write(draft.join(METADATA), serde_json::to_vec_pretty(&root)?)?;
    fs::rename(draft.join(METADATA), store.join(METADATA))
}

fn fits(listed: &Map<String, Value>, node: &Path, metadata: &Value) -> bool {
    fn extents(array: &Value) -> impl Iterator<Item = (&Value, &Value)> {
        let list = |field: &str| array[field].as_array().into_iter().flatten();
        list("dimension_names").zip(list("shape"))
    }
    let siblings = (listed.iter()).filter(|(path, _)| Path::new(path).parent() == node.parent());
    siblings
        .flat_map(|(_, other)| extents(other))
        .all(|(name, extent)| {
            name.is_null() || extents(metadata).all(|own| own.0 != name || own.1 == extent)
        })
}
