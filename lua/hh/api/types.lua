---@meta
-- Generated: build/hh run --builtin tools/plugin-reference.lua types >lua/hh/api/types.lua

---@class hh.SeatVerbs
---@field changes hh.ChangesHandle
---@field commands hh.CommandsHandle
---@field desktop hh.DesktopHandle
---@field guests hh.GuestsHandle
---@field network hh.NetworkHandle
---@field previews hh.PreviewsHandle
---@field rights hh.RightsHandle
---@field terminals hh.TerminalsHandle
---@field tools hh.ToolsHandle
---@field decisions (fun(self): hh.Decision[])
---@field grant (fun(self, name: string, term?: string): boolean?, string?) Let someone type in the shell, or an agent act in the sandbox. With ask, each of its calls needs a yes. With own, only in a terminal of their own.
---@field notice (fun(self, level: hh.Level, message: string)) Tells everyone.
---@field record (fun(self, folder: string): hh.Record?, string?) Starts a record in this folder. It takes in the terminal by itself, and events through its `log`.
---@field reload (fun(self): string[], string[]) Load your policy, plugins and modules again. Saving one does that too.
---@field revoke (fun(self, name: string): boolean?, string?) Take drive away, or else own, and end that member's task and terminals.
---@field sudo (fun(self, name: string, term?: string): boolean?, string?) Give someone's account sudo in the sandbox.
---@field tell_owner (fun(self, level: hh.Level, message: string))
---@field undo (fun(self, task?: integer|hh.TaskResult, sure?: "yes"): hh.UndoResult?, string?) For drivers: put a task's files back. A second time, bring its changes back. `yes` asks nothing.
---@field unsudo (fun(self, name: string): boolean?, string?) Take sudo away.

---@class hh.RoomHandle: hh.SeatVerbs, hh.RoomFacts
---@field ask (fun(self, question: string, given?: hh.AskOptions): boolean|string, string?, hh.Answered?) Asks the owner and waits. No answer in time is a no.
---@field command (fun(self, line: string, call?: hh.Call): string?, string?) Runs a slash command, and waits until it has finished.
---@field decide (fun(self, hook: string, member?: hh.Member, fields: table, question?: string|hh.Asking): boolean, string?, hh.Decision) Puts a request to the policy. It waits only if the hook says "ask".
---@field say (fun(self, from: string, message: string)) Posts a message in chat, under any name.
---@field wait (fun(self, event: string, accept?: fun(event: table): any): table) Waits for the next such event that `accept` likes.

---@class hh.ChangesHandle
---@field diff (fun(self, task?: integer|hh.TaskResult): string?, string?) Show what a task changed; by default the latest that changed files.
---@field of (fun(self, task?: integer|hh.TaskResult): hh.TaskChanges?, string?)
---@field preview (fun(self, task?: integer|hh.TaskResult): string?, string?) What `undo` would do now.
---@field undo (fun(self, member: hh.Member, task?: integer|hh.TaskResult): hh.UndoResult?, string?) Puts a task's files back, or if that has been done, brings its changes back. The room and the agent are told.

---@class hh.CommandsHandle
---@field essential (fun(self): string[])
---@field list (fun(self): { name: string, synopsis: string, summary?: string }[])
---@field subcommands (fun(self, name: string): string[])

---@class hh.DesktopHandle
---@field start (fun(self): boolean?, string?) Installs the desktop if need be, starts it, and waits until it is ready.
---@field state (fun(self): hh.DesktopState)
---@field stop (fun(self): boolean) Ends the desktop, and the programs on it.

---@class hh.GuestsHandle
---@field bar (fun(self, member: hh.Member)) Keeps a member out: by their keys, or else by address.
---@field directions (fun(self, relay?: string): hh.Directions|nil)
---@field kick (fun(self, name: string): string?, string?) Remove someone, and bar their keys or their address.
---@field link (fun(self, kind: "guest"|"watch"|"owner"): hh.BrowserLink?, string?) A link for a browser. It opens the browser door, if that is shut.
---@field open_to_network (fun(self, kind?: "ssh"|"web"): boolean?, string?) Has an open door listen on the network.
---@field password (fun(self): string)
---@field revoke_links (fun(self)) Ends every link, and sends the owner's browsers away. Guests who are here stay.
---@field set_password (fun(self, chosen?: string)) Change the room's password, to a generated one or to yours.
---@field token (fun(self, member: hh.Member): string, number) A password with which this member can log in to move files.
---@field unbar (fun(self, name: string): boolean) Lift the bar on someone who was kicked.

---@class hh.NetworkHandle
---@field allow (fun(self, entries: string[], by: string): boolean?, string?) Let the sandbox reach a host, *.DOMAIN, an address, or * (the public web).
---@field deny (fun(self, entries: string[], by: string): boolean?, string?) Bar the sandbox from a host, and end its connections there.
---@field set_asking (fun(self, asking?: boolean)) Have requests for unlisted hosts wait for the owner's answer.
---@field state (fun(self): hh.NetworkState) Show what the sandbox may reach, and what it has tried.

---@class hh.PreviewsHandle
---@field links (fun(self, member: hh.Member): { port: integer, url: string, is_local: boolean, caveat?: string }[]) A member's own link to each preview. It works until they leave, so show it to nobody else.
---@field share (fun(self, port: integer): boolean?, string?) Shares a port, until `unshare` or the room's end.
---@field unshare (fun(self, port: integer): boolean) End a preview, with its links and connections.

---@class hh.RightsHandle
---@field give (fun(self, name: string, right: "drive"|"sudo"|"own", given?: { by?: string, seconds?: number, once?: boolean, ask?: boolean }): boolean, string?)
---@field give_everyone (fun(self, given: { by?: string, seconds?: number, once?: boolean })) Gives `own` to every person, latecomers too.
---@field has (fun(self, name: string, right: "drive"|"sudo"|"own"): boolean)
---@field holders (fun(self, right: "drive"|"sudo"|"own"): string[])
---@field may_hold (fun(self, name: string, right: "drive"|"sudo"|"own", by?: string): boolean, string?) Whether the policy's `hold` hook would let `give` succeed now.
---@field settle (fun(self): boolean?, string?) Waits until the sandbox agrees: a revoked agent's processes are gone, and the sudo rules are today's.
---@field take (fun(self, name: string, right: "drive"|"sudo"|"own", by?: string): boolean)
---@field take_all (fun(self, by: string)) Takes every right from everyone but the owner, after a "panic" event, and ends the root shell with its jobs.
---@field take_everyone (fun(self, by?: string)) Takes `own` from all who hold it, and gives it to no latecomer.

---@class hh.TerminalsHandle
---@field close (fun(self, name: string, by?: string): boolean?, string?) Close a terminal, and end what runs in it.
---@field follow (fun(self, name: string): boolean?, string?) View whichever terminal that person views, until you choose one.
---@field get (fun(self, name: string): hh.TerminalFacts|nil)
---@field hands (fun(self): string[])
---@field list (fun(self): hh.TerminalFacts[])
---@field name_for (fun(self, name: string): string)
---@field new (fun(self, name: string, command?: string): string?, string?) Open a shared terminal, with a shell or a command in it.
---@field open (fun(self, name: string, given?: hh.OpenOptions): boolean?, string?) Opens a shared terminal, and returns once one can type. A shell's closes when it exits; a command's stays.
---@field open_own (fun(self, member: hh.Member): string?, string?) Go to a terminal of your own, in your own account.
---@field raise (fun(self, name: string, raised: boolean): boolean)
---@field show_all (fun(self, name?: string, by: string): boolean?, string?) Turns every screen to one terminal or, with no name, back to where each was.
---@field take (fun(self, client: hh.Client): boolean?, string?) Take the keyboard from someone who is in the middle of a line.
---@field viewed (fun(self, client: hh.Client): string|nil)
---@field watch (fun(self, client: hh.Client, wanted: { term?: string, follow?: string, overview?: boolean, step?: integer }): boolean?, string?) Does what a `watch` frame from this client would.

---@class hh.ToolsHandle
---@field approve (fun(self, script: hh.Script, by: string): boolean?, string?)
---@field approved (fun(self): table<string, hh.Script>)
---@field propose (fun(self, path: string, name: string, by: string): hh.Script?, string?) Reads a file in the sandbox, as that member, and offers it.
---@field proposed (fun(self): table<string, hh.Script>)
---@field reject (fun(self, script: hh.Script, by: string))
---@field withdraw (fun(self, script: hh.Script, by: string): boolean?, string?)
