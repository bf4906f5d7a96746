//! Objects that the files define more than once, as a repository for several clusters does.
//!
//! A cluster holds one of each, so such files stand for several clusters. Nothing says which files go
//! together but their folders: a file goes with the definitions that are nearest to it.

use std::collections::HashMap;

use super::document::Document;
use crate::engine::Resource;
use crate::k8s::Place;

/// For each object that is defined more than once, the positions of its documents.
pub fn repeated(documents: &[Document]) -> Vec<Vec<usize>> {
    let mut by_object: HashMap<Place, Vec<usize>> = HashMap::new();
    for (position, document) in documents.iter().enumerate() {
        if let Some(resource) = document.usable() {
            by_object.entry(resource.place()).or_default().push(position);
        }
    }
    let mut repeated: Vec<_> = by_object.into_values().filter(|positions| positions.len() > 1).collect();
    repeated.sort();
    repeated
}

/// Sets of documents that each define an object once. Every document is in at least one.
pub fn clusters(documents: &[Document]) -> Vec<Vec<&Document>> {
    let repeated = repeated(documents);
    let mut is_covered = vec![false; documents.len()];
    let mut clusters = Vec::new();
    while let Some(first) = is_covered.iter().position(|covered| !covered) {
        let members = cluster_of(first, documents, &repeated, &is_covered);
        members.iter().for_each(|position| is_covered[*position] = true);
        clusters.push(members.into_iter().map(|position| &documents[position]).collect());
    }
    clusters
}

/// The documents that go with the one at `first`.
fn cluster_of(first: usize, documents: &[Document], repeated: &[Vec<usize>], is_covered: &[bool]) -> Vec<usize> {
    let nearness = |a: usize, b: usize| {
        let steps = documents[a].file.path.components().zip(documents[b].file.path.components());
        steps.take_while(|(ours, theirs)| ours == theirs).count()
    };
    let preference = |position: &&usize| {
        // Flux fills one cluster's variables into all of that cluster's files.
        let has_same_variables = documents[first].variables == documents[**position].variables;
        (**position == first, has_same_variables, nearness(first, **position), !is_covered[**position])
    };
    let (rules, others): (Vec<_>, Vec<_>) = repeated.iter().partition(|group| sets_the_rules(&documents[group[0]]));
    let mut is_member = vec![true; documents.len()];
    let mut chosen_rules = Vec::new();
    for definitions in &rules {
        let Some(&chosen) = definitions.iter().max_by_key(preference) else { continue };
        for (position, is_member) in is_member.iter_mut().enumerate() {
            *is_member &= definitions.iter().all(|other| nearness(position, *other) <= nearness(position, chosen));
        }
        chosen_rules.push(chosen);
    }
    rules.iter().copied().flatten().for_each(|position| is_member[*position] = false);
    chosen_rules.into_iter().for_each(|position| is_member[position] = true);
    is_member[first] = true;
    for definitions in others {
        let chosen = definitions.iter().filter(|position| is_member[**position]).max_by_key(preference).copied();
        definitions.iter().for_each(|position| is_member[*position] = Some(*position) == chosen);
    }
    (0..documents.len()).filter(|position| is_member[*position]).collect()
}

/// Whether other objects are judged by it, so that two definitions mean two clusters.
fn sets_the_rules(document: &Document) -> bool {
    match document.usable() {
        Some(Resource::MergeTarget(_) | Resource::MergeSource(_)) => true,
        Some(Resource::Object(object)) => object.id.is_aws_auth(),
        _ => false,
    }
}
