// The room's frames, by kind, as far as the page reads them. docs/protocol.md describes them.

export interface Message {
  from: string;
  text: string;
  ts: number;
  task?: number;
  style?: string;
  continues?: boolean;
  call?: string;
  fork?: number;
}

export interface Result {
  id: number;
  ok: boolean;
  text: string;
  term?: string;
}

export interface Question {
  id: number;
  text: string;
  diff?: string;
  approvals?: number;
  choices?: { key: string; label: string }[];
}

export interface TerminalFacts {
  name: string;
  owner?: string;
  command?: string;
  code?: number;
  root?: boolean;
  typist?: string;
  viewers: string[];
}

export interface Action {
  key: string;
  label: string;
  command: string;
}

export interface DiffFile {
  path: string;
  status: string;
  added: number;
  removed: number;
  uncertain?: boolean;
  omitted?: string;
}

export interface Comment {
  id: number;
  path: string;
  line: number;
  quote: string;
  text: string;
  from: string;
  sent?: number;
}

export interface TaskState {
  task: number;
  name: string;
  from: string;
  text: string;
  time: number;
  state: string;
  behind?: number;
  status?: string;
  undone?: boolean;
  fork?: number;
  plan?: string;
  steps?: { call: string; text: string; state: string; output?: string }[];
}

export interface TryFacts {
  id: number;
  agent: string;
  state: string;
  status?: string;
  check?: { code: number; output: string };
  files: number;
  added: number;
  removed: number;
  seconds: number;
  tokens: number;
}

export interface Item {
  label?: string;
  detail?: string;
  body?: string;
  diff?: string;
  actions?: Action[];
}

export interface Frames {
  welcome: { room: string; name: string };
  ticket: { ticket: string; watch_only?: boolean };
  placed: { place: string; heard: number };
  heard: { to: number };
  bye: { text: string; closing?: boolean };
  quit: object;
  detach: object;
  message: Message;
  notice: {
    level: string;
    text: string;
    ts?: number;
    task?: number;
    undone?: boolean;
    actions?: Action[];
    tries?: TryFacts[];
  };
  result: Result;
  roster: { members: { name: string; kind: string }[] };
  acl: { owner: string; drivers: string[]; sudoers: string[]; own?: string[] };
  status: { state: string; backend?: string; network?: string; text?: string; paused?: boolean };
  ask: Question;
  attention: { reason: string; title: string; text: string; id?: number };
  settled: { id: number };
  pick: { title: string; task?: number | "all"; undone?: boolean; files?: DiffFile[]; items: Item[] };
  comments: { task: number | "all"; list: Comment[] };
  completions: { text: string; items: { word: string; usage?: string; summary?: string }[] };
  data: { b64: string; rows?: number; cols?: number };
  history: { b64: string; rows: number; cols: number; term: string; retry?: number };
  offer: { id: number; lines: number; preview: string };
  copy: { text: string };
  terminals: { list: TerminalFacts[]; hands: string[] };
  view: {
    term: string;
    id: number;
    may_type?: boolean;
    fresh: string[];
    by?: string;
    following?: string;
    overview?: boolean;
  };
  may: { no_drive?: string; no_open?: string; no_desktop?: string };
  overview: { tiles: { term: string; lines: string[] }[] };
  desktop: { state: string; text?: string };
  previews: { list: { port: number; url: string; is_local: boolean; caveat?: string; try?: number }[] };
  state: TaskState;
  tries: { list: TryFacts[] };
  event: { name: string; task: number; kind: string; text?: string; call?: string; fork?: number };
  done: { name: string; task: number; status: string; text: string };

  // These are the page's own.
  /** The room is about to send its history, perhaps again. */
  reset: object;
  /** Words for the composer, which the member can finish and send. */
  draft: { text: string };
  /** Something in the Room's fields has changed. */
  change: object;
}
