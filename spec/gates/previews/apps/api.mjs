// An Express API with helmet, and CORS for one front end. Arguments: node_modules, its port, the front end's.
import { createRequire } from "node:module";

const [modules, port, front] = process.argv.slice(2);
const [express, cors, helmet] = ["express", "cors", "helmet"].map(createRequire(`${modules}/`));
const app = express();
app.use(helmet(), cors({ origin: `http://localhost:${front}`, credentials: true }), express.json());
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
app.listen(port);
