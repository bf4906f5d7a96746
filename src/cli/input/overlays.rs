//! Follows the kustomizations among the files to what they include, without building them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::build::kustomization_in;
use super::files::{File, Origin, resolved};
use super::kustomization::{Kustomization, Patch, Relabelling};

/// Overlays multiply, so a file is followed through only so many different ones.
const MOST_RELABELLINGS: usize = 64;

#[derive(Default)]
pub struct Overlays {
    pub kustomizations: Vec<Kustomization>,
    /// For each kustomization, the files and the other kustomizations that it names.
    includes: Vec<Includes>,
    /// For each file, the kustomizations whose patches can reach it.
    patched_by: HashMap<PathBuf, Vec<usize>>,
    relabellings: HashMap<PathBuf, Vec<Relabelling>>,
    ingredients: HashSet<PathBuf>,
}

#[derive(Default)]
struct Includes {
    files: Vec<PathBuf>,
    kustomizations: Vec<usize>,
}

impl Overlays {
    pub fn new(kustomizations: Vec<Kustomization>, files: &[Arc<File>]) -> Self {
        let own = kustomizations.iter().enumerate().filter(|(_, kustomization)| !kustomization.is_for_flux);
        let by_path: HashMap<&Path, usize> = own.map(|(index, own)| (own.file.path.as_path(), index)).collect();
        let includes = kustomizations.iter().map(|own| Includes::of(own, &by_path, files)).collect();
        let mut overlays = Self { kustomizations, includes, ..Self::default() };
        overlays.follow_relabellings();
        overlays.follow_patches();
        let ingredients = overlays.kustomizations.iter().flat_map(|own| &own.ingredients);
        let is_resource = |path: &PathBuf| overlays.includes.iter().any(|includes| includes.files.contains(path));
        overlays.ingredients = ingredients.filter(|path| !is_resource(path)).cloned().collect();
        overlays
    }

    /// Whether the file is a patch or a generator's data, and so holds no object.
    pub fn is_ingredient(&self, file: &File) -> bool {
        self.ingredients.contains(&file.path)
    }

    /// Each way in which the file's objects are relabelled. There is always one.
    pub fn relabellings(&self, file: &File) -> Vec<Relabelling> {
        if file.origin == Origin::Built {
            return self.relabellings_after_build(file);
        }
        self.relabellings.get(&file.path).cloned().unwrap_or_else(|| vec![Relabelling::default()])
    }

    /// Only Flux has yet to change what kustomize built.
    fn relabellings_after_build(&self, file: &File) -> Vec<Relabelling> {
        let mut relabellings = Vec::new();
        for flux in self.syncs_of_build(file) {
            add_new(&mut relabellings, &flux.relabelling);
        }
        if relabellings.is_empty() {
            relabellings.push(Relabelling::default());
        }
        relabellings
    }

    /// Flux's Kustomizations for the folder that kustomize built.
    fn syncs_of_build<'a>(&'a self, file: &File) -> Vec<&'a Kustomization> {
        let is_for_it =
            |flux: &Kustomization| flux.resources.iter().any(|own| Some(own.as_path()) == file.path.parent());
        self.kustomizations.iter().filter(|own| own.is_for_flux && is_for_it(own)).collect()
    }

    /// The patches that may change an object in `file`, each with its kustomization's file.
    pub fn patches_of<'a>(&'a self, file: &File, kind: &str, name: &str) -> Vec<(&'a Arc<File>, &'a Patch)> {
        let patching = if file.origin == Origin::Built {
            self.syncs_of_build(file)
        } else {
            self.patched_by.get(&file.path).into_iter().flatten().map(|index| &self.kustomizations[*index]).collect()
        };
        let mut found = Vec::new();
        for kustomization in patching {
            let patches = kustomization.patches.iter().filter(|patch| patch.may_change(kind, name));
            found.extend(patches.map(|patch| (&kustomization.file, patch)));
        }
        found
    }

    fn follow_relabellings(&mut self) {
        let included: HashSet<usize> = self.includes.iter().flat_map(|own| &own.kustomizations).copied().collect();
        let outermost = (0..self.kustomizations.len()).filter(|index| !included.contains(index));
        let mut to_visit: Vec<_> = outermost.map(|index| (index, Relabelling::default())).collect();
        let mut visited = vec![Vec::new(); self.kustomizations.len()];
        while let Some((index, outer)) = to_visit.pop() {
            let kustomization = &self.kustomizations[index];
            let relabelling = kustomization.relabelling.within(&outer);
            if !add_new(&mut visited[index], &relabelling) {
                continue;
            }
            // What it generates is found under its own file.
            let own_file = (!kustomization.is_for_flux).then_some(&kustomization.file.path);
            for path in self.includes[index].files.iter().chain(own_file) {
                add_new(self.relabellings.entry(path.clone()).or_default(), &relabelling);
            }
            to_visit.extend(self.includes[index].kustomizations.iter().map(|inner| (*inner, relabelling.clone())));
        }
    }

    fn follow_patches(&mut self) {
        for (index, kustomization) in self.kustomizations.iter().enumerate() {
            if kustomization.patches.is_empty() {
                continue;
            }
            let mut to_visit = vec![index];
            if kustomization.is_component {
                let users = self.includes.iter().enumerate().filter(|(_, own)| own.kustomizations.contains(&index));
                to_visit.extend(users.map(|(user, _)| user));
            }
            let mut visited = HashSet::new();
            while let Some(next) = to_visit.pop() {
                if !visited.insert(next) {
                    continue;
                }
                to_visit.extend(&self.includes[next].kustomizations);
                let own_file = (!self.kustomizations[next].is_for_flux).then_some(&self.kustomizations[next].file.path);
                for path in self.includes[next].files.iter().chain(own_file) {
                    self.patched_by.entry(path.clone()).or_default().push(index);
                }
            }
        }
    }
}

/// False if it is there already, or there is no more room.
fn add_new(known: &mut Vec<Relabelling>, relabelling: &Relabelling) -> bool {
    if known.len() >= MOST_RELABELLINGS || known.contains(relabelling) {
        return false;
    }
    known.push(relabelling.clone());
    true
}

impl Includes {
    fn of(kustomization: &Kustomization, by_path: &HashMap<&Path, usize>, files: &[Arc<File>]) -> Self {
        let mut includes = Self::default();
        for resource in &kustomization.resources {
            if let Some(inner) = kustomization_in(resource) {
                includes.kustomizations.extend(by_path.get(resolved(&inner).as_path()));
            } else if kustomization.is_for_flux {
                includes.add_folder(resource, by_path, files);
            } else {
                includes.files.push(resource.clone());
            }
        }
        includes
    }

    /// Flux takes every file beneath a folder, but hands a subfolder with a kustomization to that.
    fn add_folder(&mut self, folder: &Path, by_path: &HashMap<&Path, usize>, files: &[Arc<File>]) {
        for file in files.iter().filter(|file| file.path.starts_with(folder)) {
            let between = file.path.ancestors().skip(1).take_while(|above| *above != folder);
            match between.filter_map(kustomization_in).last() {
                Some(inner) if inner == file.path => self.kustomizations.extend(by_path.get(inner.as_path())),
                Some(_) => {}
                None => self.files.push(file.path.clone()),
            }
        }
    }
}
