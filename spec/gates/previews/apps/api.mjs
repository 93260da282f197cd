// An Express API with helmet, and CORS for one front end. Arguments: node_modules, its port, the front end's.
import { createRequire } from "node:module";

const [modules, port, front] = process.argv.slice(2);
const [express, cors, helmet] = ["express", "cors", "helmet"].map(createRequire(`${modules}/`));
const app = express();
app.use(helmet(), cors({ origin: `http://localhost:${front}`, credentials: true }), express.json({ limit: "9mb" }));
app.post("/login", (request, response) => {
  response.cookie("user", request.body.name, { domain: request.hostname }).redirect(303, "/welcome");
});
app.get("/welcome", (request, response) => response.json({ query: request.query }));
app.get("/cookies", (request, response) => response.json(request.headers.cookie ?? "none"));
app.get("/leave", (request, response) => {
  response.set("Clear-Site-Data", '"cookies"').redirect(`http://localhost:${front}/`);
});
app.get("/form", (request, response) => response.send('<form method="post"><button>Post</button></form>'));
app.post("/form", (request, response) => response.send("Posted"));
const note = `See\nhttp://localhost:${port}, "127.0.0.1:${port}" and https://localhost:${port}.`;
app.get("/note", (request, response) => response.json(" ".repeat(request.query.spaces ?? 0) + note));
app.post("/note", express.text({ type: "*/*", limit: "9mb" }), (request, response) => {
  const sent = request.is("json")
    ? request.body.note
    : request.is("urlencoded")
      ? unescape(request.body)
      : request.body;
  response.json([sent.replaceAll("+", " ").replaceAll("\r", "").includes(note), sent.includes(".localhost")]);
});
app.get("/link", (request, response) => response.send(`<a href="http://127.0.0.1:${port}/form">127.0.0.1:${port}</a>`));
app.listen(port);
