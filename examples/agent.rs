use postroom::{Agent, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    /// Such as 48213.
    id: u64,
}

async fn refund(order: Order) -> Result<String, std::io::Error> {
    Ok(format!("Order {} is refunded.", order.id))
}

#[tokio::main]
async fn main() -> Result<(), postroom::Error> {
    let agent = Agent::new("ollama", "llama3.2")
        .instructions("You look after refunds.")
        .tool(Tool::new("refund", "Refund an order.", refund).effect().always_confirm())
        .confirm(|question| async move {
            println!("{question} [y/N]");
            let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await;
            matches!(line, Ok(Some(Ok(line))) if line == "y")
        })
        .on_event(|event| eprintln!("{event}"));
    println!("{}", agent.run("Refund order 48213.").await?);
    Ok(())
}
