use terret_core::log::{Event, Todo, TodoStatus};
use terret_core::prelude::*;

const MOST_ITEMS: usize = 100;
const LONGEST_ITEM: usize = 1000;

/// Adds the tool `TodoWrite`. The list is in the log, and an editor shows it as the plan.
#[derive(Deserialize, JsonSchema)]
struct Todos {}

/// Replace your todo list, which the user sees. Keep one for work of several steps, with one item in_progress.
#[derive(Deserialize, JsonSchema)]
struct Args {
    todos: Vec<Todo>,
}

#[async_trait]
impl Tool for Todos {
    type Args = Args;
    const NAME: &str = "TodoWrite";
    const TRAITS: Traits = Traits { concurrency: Concurrency::Serial, ..Traits::PURE };

    fn intent(&self, _: &Args) -> Intent {
        Intent::new(Kind::Think, "Update the todo list")
    }

    async fn run(&self, Args { todos }: Args, call: &Call) -> Result<Output, ToolError> {
        if todos.len() > MOST_ITEMS || todos.iter().any(|todo| !(1..=LONGEST_ITEM).contains(&todo.content.trim().len()))
        {
            return Err(ToolError::new(format!(
                "a list has at most {MOST_ITEMS} items, each of 1 to {LONGEST_ITEM} bytes"
            )));
        }
        let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
        let summary = format!("{done} of {} done.", todos.len());
        call.session().log(Event::Todos { todos }).await?;
        Ok(summary.into())
    }
}

#[async_trait]
impl Plugin for Todos {
    const NAME: &str = "Terret::Std::Todo";

    async fn mount(self, ctx: &Ctx) -> Result<(), BoxError> {
        ctx.tool(self);
        Ok(())
    }
}

terret_core::register!(Todos);
