//! Gathers the members' requests into rounds.
//!
//! A round starts once all the members that have been asking are waiting again. A dispatch takes as
//! long as its slowest member, so a request that costs far more than others sits rounds out, until
//! those have cost as much as it does. Costly requests then go together, and none waits for ever.

use super::source::Table;
use manychain_base::Result;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Duration;

/// After a silence this long, rounds go on without the members that are busy on the host.
const PATIENCE: Duration = Duration::from_millis(10);
/// A round takes requests of up to this many times the cost of one that is due.
const SPREAD: u64 = 4;

/// A kernel's buffers, as one member has bound them.
pub struct Binding {
    pub groups: [wgpu::BindGroup; 2],
    pub table: Table,
    /// If these are equal, one member's bind groups serve for the other.
    pub chains: usize,
    pub pages: Vec<wgpu::Buffer>,
}

pub struct Dispatch {
    pub binding: Arc<Binding>,
    pub pipeline: wgpu::ComputePipeline,
    /// The workgroups along x and y.
    pub groups: [u32; 2],
    /// The member's row of the [`Table`].
    pub row: Vec<u8>,
    pub cost: u64,
}

impl Dispatch {
    pub fn merges_with(&self, other: &Dispatch) -> bool {
        let (own, theirs) = (&self.binding, &other.binding);
        (&self.pipeline, self.groups) == (&other.pipeline, other.groups)
            && (own.chains, &own.pages) == (theirs.chains, &theirs.pages)
    }
}

/// Dispatches in their order, and then the bytes to read.
pub struct Request {
    pub dispatches: Vec<Dispatch>,
    pub reads: Vec<(wgpu::Buffer, Range<u64>)>,
}

/// The bytes of each part that a request has read.
pub type Parts = Vec<Vec<u8>>;

type Reply = Sender<std::result::Result<Parts, String>>;

pub enum Message {
    Ask(usize, Request, Reply),
    Leave(usize),
    Close,
}

struct Waiting {
    member: usize,
    request: Request,
    reply: Reply,
    cost: u64,
    /// The cost of the rounds that it has sat out.
    waited: u64,
}

/// The greatest cost that the next round takes, given each request's cost and its wait.
fn threshold(requests: impl Iterator<Item = (u64, u64)> + Clone) -> u64 {
    let cheapest = requests.clone().map(|(cost, _)| cost).min();
    let due = requests.filter(|(cost, waited)| waited >= cost);
    SPREAD * (due.map(|(cost, _)| cost).chain(cheapest).max()).unwrap_or(0)
}

/// Does rounds until the batch is closed. If one fails, all its requests do.
pub fn serve(inbox: &Receiver<Message>, mut round: impl FnMut(&[Request]) -> Result<Vec<Parts>>) {
    let (mut expected, mut waiting) = (HashSet::new(), Vec::<Waiting>::new());
    loop {
        let message = match waiting.len() {
            0 => Some(inbox.recv().unwrap_or(Message::Close)),
            count if count < expected.len() => inbox.recv_timeout(PATIENCE).ok(),
            _ => inbox.try_recv().ok(),
        };
        match message {
            Some(Message::Ask(member, request, reply)) => {
                expected.insert(member);
                waiting.push(Waiting {
                    member,
                    cost: request.dispatches.iter().map(|one| one.cost).sum(),
                    request,
                    reply,
                    waited: 0,
                });
            }
            Some(Message::Leave(member)) => _ = expected.remove(&member),
            Some(Message::Close) => return,
            None => {
                expected = waiting.iter().map(|one| one.member).collect();
                next_round(&mut waiting, &mut round);
            }
        }
    }
}

fn next_round(waiting: &mut Vec<Waiting>, round: impl FnOnce(&[Request]) -> Result<Vec<Parts>>) {
    let limit = threshold(waiting.iter().map(|one| (one.cost, one.waited)));
    let taken = Vec::from_iter(waiting.extract_if(.., |one| one.cost <= limit));
    let cost = taken.iter().map(|one| one.cost).fold(1, u64::max);
    waiting.iter_mut().for_each(|one| one.waited += cost);
    let (requests, replies): (Vec<_>, Vec<_>) =
        (taken.into_iter().map(|one| (one.request, one.reply))).unzip();
    let answers = match round(&requests) {
        Ok(parts) => parts.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error.to_string()); replies.len()],
    };
    for (reply, answer) in replies.iter().zip(answers) {
        reply.send(answer).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_costly_request_waits_as_long_as_it_would_take() {
        let limit = |waited| threshold([(10, 0), (30, 0), (1000, waited)].into_iter());
        assert!((30..1000).contains(&limit(999)));
        assert!(limit(1000) >= 1000);
    }
}
