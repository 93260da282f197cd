-- A driver can do to a workspace file what its owner can, and no more. The conformance spec holds each backend to
-- the heart of this.
local Fixture = require("spec.support.agents")
local fs = require("hh.util.fs")
local hh = require("hh")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local ROOT, ALICE, BOB = { user = "root" }, { member = "alice" }, { member = "bob" }
local has, sh = sandboxes.has, sandboxes.sh

-- The calls that npm, pip, cmake and cargo make, in each form that the kernel has. Call number N gets the folder N,
-- which holds the file f and the folder d. It prints those that fail.
local CALLS = [[
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#define TRY(...) sprintf(name, "%d", ++count); \
  if (chdir(name) || (fd = open("f", O_RDONLY), dir = open(".", O_PATH), sprintf(own, "/proc/self/fd/%d", fd), \
      syscall(__VA_ARGS__) < 0)) perror(#__VA_ARGS__); \
  chdir("..")
int main(void) {
  char name[9], own[32];
  long count = 0, fd, dir, times[4] = {1, 0, 1, 0}, how[3] = {O_WRONLY};
  prctl(PR_SET_DUMPABLE, 0);
  TRY(SYS_openat, dir, "f", O_WRONLY | O_TRUNC);
  TRY(SYS_openat, AT_FDCWD, "new", O_RDWR | O_CREAT | O_EXCL, 0600);
  TRY(SYS_openat2, dir, "f", how, sizeof how);
  TRY(SYS_faccessat, dir, "d/", W_OK);
  TRY(SYS_truncate, "f", 0L);
  TRY(SYS_mkdirat, dir, "d/new/", 0755);
  TRY(SYS_mknodat, dir, "pipe", S_IFIFO | 0644, 0);
  TRY(SYS_symlinkat, "f", dir, "link");
  TRY(SYS_linkat, dir, "../open", dir, "d/twin", 0);
  TRY(SYS_unlinkat, dir, "d", AT_REMOVEDIR);
  TRY(SYS_renameat, dir, "f", dir, "d/f");
  TRY(SYS_renameat2, dir, "d", dir, "../moved", 0);
  TRY(SYS_fchmod, fd, 0755);
  TRY(SYS_fchmodat, dir, "f", 0755);
  TRY(SYS_fchmodat, AT_FDCWD, own, 0755);
  TRY(SYS_fchown, fd, -1, getgid());
  TRY(SYS_fchownat, dir, "f", getuid(), getgid(), AT_SYMLINK_NOFOLLOW);
  TRY(SYS_utimensat, dir, "d", times, 0);
  TRY(SYS_utimensat, fd, NULL, times, 0);
  TRY(SYS_fsetxattr, fd, "user.note", "x", 1L, 0);
#ifdef __x86_64__
  TRY(SYS_open, "f", O_WRONLY | O_APPEND);
  TRY(SYS_creat, "new", 0644);
  TRY(SYS_access, "f", W_OK);
  TRY(SYS_mkdir, "new", 0755);
  TRY(SYS_symlink, "f", "link");
  TRY(SYS_link, "../open", "twin");
  TRY(SYS_unlink, "f");
  TRY(SYS_rmdir, "d");
  TRY(SYS_rename, "f", "d/f");
  TRY(SYS_chmod, "f", 0755);
  TRY(SYS_lchown, "f", -1, getgid());
  TRY(SYS_utimes, "f", times);
#endif
  return count < 20;
}]]

describe("workspace files", function()
  local fixture, room
  lazy_setup(function()
    local sandbox = { backend = "podman", image = "hh-base" }
    fixture = Fixture.open({ oracle = {} }, { owner = "alice", sandbox = sandbox })
    room = fixture.room
    assert(room:join("bob"))
  end)
  lazy_teardown(function()
    fixture:close()
  end)

  local function refusal(line, options)
    local result = assert(room.sandbox:exec({ "sh", "-c", line }, options))
    assert.not_equal(0, result.code, line)
    return result.stderr
  end

  it("take every call from a static program of another account", function()
    local folder <close> = fs.scratch()
    local program = folder.path .. "/calls"
    assert(process.output({ "cc", "-static", "-w", "-x", "c", "-o", program, "-" }, { stdin = CALLS }))
    assert(room.sandbox:push(program, "/tmp/calls"))
    sh(
      room,
      "mkdir calls && cd calls && : >open && umask 022 && for n in $(seq 40); do mkdir -p $n/d && : >$n/f; done",
      ALICE
    )
    assert.equal("", sh(room, "cd calls && /tmp/calls 2>&1", BOB))
  end)

  it("take everyday tools from each account in turn, with the modes that they ask for", function()
    local turn = [[
      set -e
      tar xf ../kit.tar && cp -p a b && python3 -c 'import shutil; shutil.copy2("a", "b"); shutil.copy("a", "c")'
      rsync -a sub/ twin/ && setfacl -m u:daemon:r sub/x && setfacl -b sub/x && touch -hd 2001-01-01 link
      echo $USER >>log && chmod 644 log && chmod 755 c && git add -A && git commit -qm $USER && git gc -q
      git clone -q . "$(mktemp -d)"
      stat -c %a a b c log sub/x]]
    sh(room, "umask 022; mkdir -p kit/sub && cd kit && echo a >a && echo x >sub/x && ln -s a link")
    sh(room, "cd kit && tar cf ../kit.tar . && git init -q && git config core.sharedRepository 0644")
    for _, options in ipairs({ ALICE, BOB, {}, BOB }) do
      assert.equal("644\n644\n755\n644\n644", sh(room, "cd kit\n" .. turn, options))
    end
    assert.equal("alice\nbob\nroom\nbob", sh(room, "cat kit/log && rm -r kit", ALICE))
  end)

  it("let two accounts fill one folder at once", function()
    sh(room, "mkdir -m 755 both")
    local fill = { "sh", "-ec", "for n in $(seq 300); do : >both/$USER$n; done" }
    local other <close> = assert(room.sandbox:spawn(fill, ALICE))
    assert(process.succeeded(room.sandbox:exec(fill, BOB)))
    assert(process.succeeded(other:wait()))
  end)

  it("stay read-only, or closed to reading, until a driver changes their mode", function()
    sh(room, "echo kept >fixed && chmod 444 fixed && umask 077 && mkdir closed && echo key >closed/key", ALICE)
    has(refusal("echo more >>fixed", BOB), "Permission denied")
    has(refusal("cat closed/key", BOB), "Permission denied")
    assert.equal("key", sh(room, "chmod -R g+rX closed && cat closed/key", BOB))
  end)

  it("do not include the workspace itself, whose mode an archive's would close", function()
    sh(room, 'cd "$(mktemp -d)" && : >unpacked && tar c . | tar x -C /workspace', BOB)
    assert.equal("2775", sh(room, "rm unpacked && stat -c %a ."))
  end)

  it("do not include a home, /tmp, or what a link leads to there", function()
    sh(room, "umask 022; echo mine >/tmp/alices; ln -s /tmp/alices soft; echo mine >~/own; ln ~/own hard", ALICE)
    for _, path in ipairs({ "/tmp/alices", "soft", "hard", "~alice", "../home/alice", "/proc/self/root/tmp/alices" }) do
      has(refusal("chmod 777 " .. path, BOB), "Operation not permitted")
    end
    has(refusal("echo more >>hard", BOB), "Permission denied")
    assert.equal("alice 700\nalice 644\nalice 644", sh(room, "stat -c '%U %a' ~ ~/own /tmp/alices", ALICE))
  end)

  it("include root's only if the group may write them, and they are then no longer root's", function()
    sh(room, "cp /bin/id roots && cp /bin/id lent && chmod 775 lent", ROOT)
    has(refusal("chmod u+s roots", BOB), "Operation not permitted")
    assert.equal("bob 4775", sh(room, "chmod u+s lent && stat -c '%U %a' lent", BOB))
  end)

  it("are not a learner's to change", function()
    local learner = { member = "bob", confined = true, cwd = "/workspace" }
    sh(room, "mkdir -m 755 lesson && : >lesson/sheet", ALICE)
    has(refusal("chmod 666 lesson/sheet", learner), "Operation not permitted")
    has(refusal(": >lesson/new", learner), "Permission denied")
    has(refusal("sudo -n true", tables.merge(learner, ALICE)), "may not use it here")
  end)

  it("are still a job's to change once the command that started it has ended", function()
    sh(room, "mkfifo go && : >late", ALICE)
    sh(room, "(cat go; chmod 755 late; echo $? >go) >/dev/null 2>&1 &", BOB)
    assert.equal("0", sh(room, ": >go; cat go", ALICE))
  end)

  it("tell of an agent's chmod as its own, and of no file that it only touched", function()
    sh(room, "echo true >build.sh && echo same >stamp && umask 022 && mkdir src && echo 1 >src/old", ALICE)
    assert(room:grant("oracle"))
    local line = "chmod +x build.sh && touch -d 2001-01-01 stamp && echo 2 >src/old && echo 3 >src/new && chmod 700 src"
    fixture.model:script({ { shell = line }, "Done." })
    local result = room:task("oracle", "change them")
    assert.same({ "build.sh", "src/new", "src/old" }, result.files)
    assert(room:command(("/undo %d yes"):format(result.task)))
    assert.equal("664\n644\n2755\nold", sh(room, "stat -c %a build.sh src/old src; ls src"))
  end)

  it("are their owners' alone where the engine allows no filter, which the room hears, and sudo still works", function()
    local folder <close> = fs.scratch()
    local profile = folder.path .. "/seccomp.json"
    local rule = '{"names": ["seccomp"], "action": "SCMP_ACT_ERRNO"}'
    assert(fs.write(profile, ('{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [%s]}'):format(rule)))
    local options = { run_flags = { "--security-opt=seccomp=" .. profile } }
    local plain <close> =
      hh.room({ owner = "alice", sandbox = { backend = "podman", image = "hh-base", options = options } })
    has(sandboxes.told(plain), "only a file's owner can change its mode")
    sh(plain, ": >file")
    assert.equal("root", sh(plain, "! chmod +x file && sudo id -un", ALICE))
  end)

  describe("and sudo, which the steward starts,", function()
    it("gets its caller's words, streams, folder and variables, and gives its exit code", function()
      local line = [[cd /tmp; umask 027; echo in | KEPT=yes /usr/bin/sudo -E sh -c 'read l
        echo $l $(id -u) $SUDO_USER $PWD $KEPT $(umask) "[$1]"; echo err >&2; exit 7' sh '' 2>&1; echo $?]]
      assert.equal("in 0 alice /tmp yes 0027 []\nerr\n7", sh(room, line, ALICE))
      assert.equal("root", sh(room, "sudo sudo id -un", ALICE))
      assert.equal("lives", sh(room, "nohup sudo sh -c 'kill -HUP $$; echo lives'", ALICE))
      assert.equal("new", sh(room, "SUDO_EDITOR='tee' sudoedit /etc/edited", tables.merge(ALICE, { stdin = "new" })))
      has(refusal("sudo -n true", BOB), "password is required")
    end)

    it("has the terminal, with Ctrl-C and Ctrl-Z", function()
      assert(room:command("/term mine"))
      local terminal = room:terminal("alice")
      local function types(keys, expected)
        assert(terminal:type(keys))
        assert(terminal:expect(expected))
      end
      types("sudo sh -c 'echo on$((1 + 1)) >/dev/tty; cat'\n", "on2")
      types("\26", "Stopped")
      assert(terminal:type("fg\n"))
      wait("the job to run on", function()
        return sh(room, "ps -o stat= -C cat") == "S+"
      end)
      assert(terminal:type("\3"))
      wait("the job to end", function()
        return sh(room, "pgrep -c -f 'sudo s[h] -c'; true") == "0"
      end)
      types("echo code$?\n", "code130")
    end)

    it("works in another session, and ends with its caller", function()
      local running <close> = room.sandbox:spawn({ "setsid", "-w", "sudo", "sleep", "871" }, ALICE)
      local function sleeps(count)
        wait("the sleep", function()
          return sh(room, "pgrep -cu root -fx 'sleep 871'; true") == count
        end)
      end
      sleeps("1")
      sh(room, "pkill -INT -u alice -f 'helper outside sudo sleep 87[1]'", ROOT)
      sleeps("0")
      assert.equal(130, running:wait().code)
    end)

    it("runs 64 at once for one command", function()
      local line = [=[cd "$(mktemp -d)"; mkfifo hold up; exec 3<>hold 4<>up
        for n in $(seq 64); do sudo sh -c 'echo; exec cat' <hold >&4 3>&- & read -r _ <&4; done
        sudo true 2>&1; exec 3>&-; wait; until sudo echo free 2>/dev/null; do :; done]=]
      assert.matches("or runs 64 already\nfree$", sh(room, line, ALICE))
    end)

    it("stays in place when its package is installed again", function()
      assert.equal("/usr/lib/hh/sudo", sh(room, "dpkg-divert --truename /usr/bin/sudo"))
    end)
  end)
end)
