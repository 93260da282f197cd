// The room's frames, by kind, as far as the page reads them. docs/protocol.md describes them.

export interface Message {
  from: string;
  text: string;
  ts: number;
  task?: number;
  style?: string;
  continues?: boolean;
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

export interface Item {
  label?: string;
  detail?: string;
  body?: string;
  diff?: string;
  actions?: { key: string; label: string; command: string }[];
}

export interface Frames {
  welcome: { room: string; name: string };
  ticket: { ticket: string; watch_only?: boolean };
  bye: { text: string; closing?: boolean };
  quit: object;
  detach: object;
  message: Message;
  notice: { level: string; text: string; task?: number; undone?: boolean };
  result: Result;
  roster: { members: { name: string; kind: string }[] };
  acl: { owner: string; drivers: string[]; sudoers: string[]; own?: string[] };
  status: { state: string; backend?: string; network?: string; text?: string; paused?: boolean };
  ask: Question;
  settled: { id: number };
  pick: { title: string; task?: number; items: Item[] };
  completions: { text: string; items: { word: string; usage?: string; summary?: string }[] };
  data: { b64: string; rows?: number; cols?: number };
  history: { b64: string; rows: number; cols: number; term: string; retry?: number };
  offer: { id: number; lines: number; preview: string };
  copy: { text: string };
  terminals: { list: TerminalFacts[]; hands: string[] };
  view: { term: string; may_type?: boolean; fresh: string[]; by?: string; following?: string; overview?: boolean };
  overview: { tiles: { term: string; lines: string[] }[] };
  desktop: { state: string; text?: string };
  previews: { list: { port: number; url: string; is_local: boolean; caveat?: string }[] };
  pong: object;
  asking: { name: string; task: number; open: boolean };
  event: { name: string; task: number; kind: string; text?: string; call?: string | number; from?: string };
  done: { name: string; task: number; status: string; text: string };

  // These are the page's own.
  /** The room is about to send its history, perhaps again. */
  reset: object;
  /** Something in the Room's fields has changed. */
  change: object;
}
