//! New versions of contracts, and changes in how an agent stands against one.

use std::collections::{BTreeMap, BTreeSet};

use holdgate_config::Topic;
use holdgate_economics::{Contract, ContractVersion, Grade, Scorecard, Term};
use holdgate_holdout::plan::SEED_LIMIT;
use holdgate_registry::{Decision, Result, Standing};
use serde_json::json;

use super::Change;

impl Change {
    /// Applies the file's contracts. Only those that changed in the file count, so a restart never
    /// undoes a change made through the API.
    pub(super) fn follow_contracts(
        &mut self,
        contracts: &BTreeMap<String, Contract>,
        ends_the_rest: bool,
    ) -> Result<()> {
        let known = self.registry.clone();
        let rest = known.agents.keys().filter(|_| ends_the_rest);
        let names: BTreeSet<_> = contracts.keys().chain(rest).collect();
        for name in names {
            let (contract, agent) = (contracts.get(name), known.agents.get(name));
            let (digest, before) =
                (contract.map(Contract::digest), agent.and_then(|it| it.declared.as_ref()));
            let is_the_files = agent.and_then(|it| it.current()).map(|it| &it.digest) == before;
            if digest.as_ref() == before {
                if contract.is_some() && !is_the_files {
                    self.warn_of_a_later_change(&format!("contract `{name}`"));
                }
                continue;
            }
            self.decide(Decision::ContractDeclared { agent: name.clone(), digest })?;
            if contract.is_some() || is_the_files {
                self.set_contract(name, contract.cloned())?;
            }
        }
        Ok(())
    }

    /// Stores a new version of a contract, or ends it with `None`. The same terms again change
    /// nothing.
    pub(crate) fn set_contract(&mut self, name: &str, contract: Option<Contract>) -> Result<()> {
        let known = self.registry.agents.get(name);
        if known.and_then(|it| it.current()).map(|it| &it.contract) == contract.as_ref() {
            return Ok(());
        }
        let Some(contract) = contract else {
            self.news.push(format!("the contract of agent `{name}` has ended"));
            let (at, door) = (self.at, Some(self.door));
            return self.decide(Decision::ContractEnded { agent: name.into(), at, door });
        };
        let (number, seed) = match known.and_then(|it| it.tenures.last()) {
            Some(last) => (last.version.version + 1, last.version.audit_seed),
            None => (1, rand::random_range(0..SEED_LIMIT)),
        };
        self.news.push(format!("agent `{name}` is under version {number} of its contract"));
        let version = ContractVersion::new(number, self.at, seed, contract).into();
        self.decide(Decision::Contracted { agent: name.into(), version, door: Some(self.door) })
    }

    pub(crate) fn note_standing(&mut self, card: &Scorecard) -> Result<()> {
        let (name, decision) = (&card.agent, card.decision);
        let agent = self.registry.agents.get(name);
        let Some(version) = agent.and_then(|it| it.current()).map(|it| it.version) else {
            return Ok(());
        };
        let last = agent.and_then(|it| it.standings.last());
        let (was, was_over) = last.map(|it| (it.decision, it.over_budget)).unwrap_or_default();
        let overspent =
            card.terms.iter().find(|it| (it.term, it.grade) == (Term::Budget, Grade::Misses));
        let over_budget = overspent.is_some();
        if card.contract_version != Some(version) || (was, was_over) == (decision, over_budget) {
            return Ok(());
        }
        let label = self.label_of_a_scorecard();
        if was != decision {
            let text = format!("Agent `{name}` went from {was} to {decision}. {}", card.reason);
            let data = json!({
                "agent": name, "contract_version": version, "label": label,
                "decision": decision, "previous": was, "reason": card.reason,
            });
            self.announce(Topic::Decision, &text, data)?;
            self.news.push(text);
        }
        if let Some(budget) = overspent.filter(|_| !was_over) {
            let text = format!("Agent `{name}` is over its budget: {}.", budget.reason);
            let data = json!({
                "agent": name, "contract_version": version, "label": label,
                "spend_usd": budget.value, "budget_usd": budget.limit,
            });
            self.announce(Topic::Budget, &text, data)?;
            self.news.push(text);
        }
        let (at, reason) = (self.at, card.reason.clone());
        let standing = Standing { at, contract_version: version, decision, reason, over_budget };
        self.decide(Decision::Graded { agent: name.clone(), standing })
    }

    fn label_of_a_scorecard(&self) -> crate::Label {
        crate::Label::Measured.or_synthetic(self.label == crate::Label::Synthetic)
    }
}
