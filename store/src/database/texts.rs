//! The table of encrypted texts that replicas share.

use sqlx::{query, query_as, query_scalar};

use super::{Session, in_time};
use crate::Micros;
use crate::error::Result;

impl Session {
    pub(crate) async fn put_text(
        &mut self,
        id: &str,
        expires: Micros,
        sealed: &[u8],
    ) -> Result<()> {
        let insert = query("INSERT INTO holdgate_pairs VALUES ($1, $2, $3) ON CONFLICT DO NOTHING");
        in_time(insert.bind(id).bind(expires).bind(sealed).execute(&mut self.0)).await.map(drop)
    }

    pub(crate) async fn text(&mut self, id: &str) -> Result<Option<Vec<u8>>> {
        let select = query_scalar("SELECT sealed FROM holdgate_pairs WHERE id = $1");
        in_time(select.bind(id).fetch_optional(&mut self.0)).await
    }

    pub(crate) async fn list_texts(&mut self) -> Result<Vec<(String, Micros)>> {
        in_time(query_as("SELECT id, expires FROM holdgate_pairs").fetch_all(&mut self.0)).await
    }

    pub(crate) async fn remove_texts(&mut self, ids: &[String]) -> Result<()> {
        let delete = query("DELETE FROM holdgate_pairs WHERE id = ANY($1)");
        in_time(delete.bind(ids).execute(&mut self.0)).await.map(drop)
    }
}
