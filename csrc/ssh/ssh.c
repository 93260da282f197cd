/* The server's end of one SSH connection, over libssh, with its sessions and tunnels as numbered
 * channels. Nothing here blocks or calls Lua: Lua waits for the bell, takes requests with `next`
 * and answers each with `reply`. */
#include "hh.h"

#include <errno.h>
#include <fcntl.h>
#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <unistd.h>

/* libssh prefers callbacks to its message queue, but it runs those from inside any write. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define CONNECTION "hh.ssh"

enum {
  CHANNELS = 64,         /* more than Lua grants, since those that are closing keep their places */
  READ_SIZE = 4096,      /* what libssh takes from the socket at a time */
  READS_A_TURN = 64,     /* then other connections get theirs */
  WRITE_SIZE = 1 << 16,  /* bytes encrypted ahead of the socket */
  UNREAD_LIMIT = 4 << 20 /* twice what libssh's window admits; it does not enforce that itself */
};

typedef struct {
  ssh_channel ssh; /* NULL if the place is free */
  struct ssh_channel_callbacks_struct callbacks;
  bool *failed;          /* its connection's */
  uint32_t unread;       /* data that libssh holds */
  bool dropped, hung_up; /* by Lua, and by the client; it is freed after both */
} Channel;

typedef struct {
  ssh_session session; /* NULL once closed */
  Channel channels[CHANNELS];
  ssh_message request; /* awaits its reply */
  struct ssh_counter_struct traffic, packets;
  uint64_t seen; /* traffic.in_bytes when the requests last ran out */
  /* An epoll set of the socket alone. Given the socket, luv would print each reset on stderr. */
  int bell;
  uint32_t events;
  bool keyed, failed;
} Connection;

static Connection *check(lua_State *L) {
  Connection *c = luaL_checkudata(L, 1, CONNECTION);
  luaL_argcheck(L, c->session, 1, "the connection is closed");
  return c;
}

static Channel *check_channel(lua_State *L, int argument) {
  Connection *c = check(L);
  lua_Integer index = luaL_checkinteger(L, argument);
  luaL_argcheck(L, index >= 0 && index < CHANNELS && c->channels[index].ssh, 1, "no such channel");
  return &c->channels[index];
}

/* The place that holds this channel; or, given NULL, a free one. */
static Channel *place_of(Connection *c, ssh_channel ssh) {
  for (Channel *channel = c->channels; channel < c->channels + CHANNELS; channel++)
    if (channel->ssh == ssh) return channel;
  return NULL;
}

/* A queued request points to its channel, so this is only for when there is none. */
static void free_closed_channels(Connection *c) {
  for (Channel *channel = c->channels; channel < c->channels + CHANNELS; channel++)
    if (channel->dropped && channel->hung_up) {
      ssh_channel_free(channel->ssh);
      *channel = (Channel){0};
    }
}

/* Pushes and frees the text of an exported key, or pushes nil. */
static int push_exported(lua_State *L, int status, char *text) {
  lua_pushstring(L, status == SSH_OK ? text : NULL);
  ssh_string_free_char(text);
  return 1;
}

static int push_public(lua_State *L, ssh_key key) {
  char *text = NULL;
  int status = ssh_pki_export_pubkey_base64(key, &text);
  return push_exported(L, status, text);
}

static ssh_key import_private(const char *text) {
  ssh_key key = NULL;
  /* With no passphrase at all, OpenSSL would ask for one on the terminal. */
  return ssh_pki_import_privkey_base64(text, "", NULL, NULL, &key) == SSH_OK ? key : NULL;
}

static int generate(lua_State *L) {
  ssh_key key = NULL;
  char *text = NULL;
  int status = ssh_pki_generate(SSH_KEYTYPE_ED25519, 0, &key);
  if (status == SSH_OK) status = ssh_pki_export_privkey_base64(key, NULL, NULL, NULL, &text);
  ssh_key_free(key);
  return push_exported(L, status, text);
}

static int public_key(lua_State *L) {
  ssh_key key = import_private(luaL_checkstring(L, 1));
  push_public(L, key);
  ssh_key_free(key);
  return 1;
}

static int connection_close(lua_State *L) {
  Connection *c = luaL_checkudata(L, 1, CONNECTION);
  if (c->bell >= 0) close(c->bell);
  if (lua_type(L, 2) == LUA_TSTRING && ssh_is_connected(c->session)) {
    ssh_session_set_disconnect_message(c->session, lua_tostring(L, 2));
    ssh_set_fd_towrite(c->session); /* or the message would wait for a poll that never comes */
    ssh_disconnect(c->session);
  }
  ssh_message_free(c->request);
  ssh_free(c->session);
  *c = (Connection){.bell = -1};
  return 0;
}

static int accept_socket(lua_State *L) {
  int socket = (int)luaL_checkinteger(L, 1);
  const char *host_key = luaL_checkstring(L, 2);
  Connection *c = lua_newuserdatauv(L, sizeof *c, 0);
  *c = (Connection){.bell = -1};
  luaL_setmetatable(L, CONNECTION);
  c->bell = epoll_create1(EPOLL_CLOEXEC);
  int fd = c->bell < 0 ? -1 : fcntl(socket, F_DUPFD_CLOEXEC, 0);
  if (fd < 0) return hh_fail(L, "ssh", errno);

  const bool no = false;
  ssh_bind bind = ssh_bind_new();
  c->session = ssh_new();
  bool ok =
      bind && c->session &&
      ssh_bind_options_set(bind, SSH_BIND_OPTIONS_PROCESS_CONFIG, &no) == SSH_OK &&
      ssh_bind_options_set(bind, SSH_BIND_OPTIONS_IMPORT_KEY, import_private(host_key)) == 0 &&
      ssh_options_set(c->session, SSH_OPTIONS_COMPRESSION, "no") == SSH_OK &&
      ssh_bind_accept_fd(bind, c->session, fd) == SSH_OK;
  ssh_bind_free(bind);
  if (!ok) {
    if (ssh_get_fd(c->session) != fd) close(fd);
    return hh_fail(L, "ssh", EPROTO);
  }
  ssh_set_blocking(c->session, 0);
  ssh_set_auth_methods(c->session, SSH_AUTH_METHOD_PUBLICKEY | SSH_AUTH_METHOD_PASSWORD);
  ssh_set_counters(c->session, &c->traffic, &c->packets);
  lua_pushinteger(L, c->bell);
  return 2;
}

static void set_string(lua_State *L, const char *field, const char *value) {
  lua_pushstring(L, value);
  lua_setfield(L, -2, field);
}

static const char *describe_auth(lua_State *L, ssh_message request) {
  set_string(L, "user", ssh_message_auth_user(request));
  if (ssh_message_subtype(request) == SSH_AUTH_METHOD_PASSWORD)
    set_string(L, "password", ssh_message_auth_password(request));
  if (ssh_message_subtype(request) != SSH_AUTH_METHOD_PUBLICKEY) return "auth";
  enum ssh_publickey_state_e state = ssh_message_auth_publickey_state(request);
  if (state != SSH_PUBLICKEY_STATE_VALID && state != SSH_PUBLICKEY_STATE_NONE) return "auth";
  push_public(L, ssh_message_auth_pubkey(request));
  lua_setfield(L, -2, state == SSH_PUBLICKEY_STATE_VALID ? "key" : "offer");
  return "auth";
}

static const char *describe_channel(lua_State *L, ssh_message request) {
  switch (ssh_message_subtype(request)) {
  case SSH_CHANNEL_REQUEST_PTY:
  case SSH_CHANNEL_REQUEST_WINDOW_CHANGE:
    set_string(L, "term", ssh_message_channel_request_pty_term(request));
    lua_pushinteger(L, ssh_message_channel_request_pty_height(request));
    lua_setfield(L, -2, "rows");
    lua_pushinteger(L, ssh_message_channel_request_pty_width(request));
    lua_setfield(L, -2, "cols");
    return "window";
  case SSH_CHANNEL_REQUEST_ENV:
    set_string(L, "name", ssh_message_channel_request_env_name(request));
    set_string(L, "value", ssh_message_channel_request_env_value(request));
    return "env";
  case SSH_CHANNEL_REQUEST_EXEC:
    set_string(L, "command", ssh_message_channel_request_command(request));
    return "exec";
  case SSH_CHANNEL_REQUEST_SUBSYSTEM:
    set_string(L, "command", ssh_message_channel_request_subsystem(request));
    return "subsystem";
  case SSH_CHANNEL_REQUEST_SHELL: return "shell";
  default: return "other";
  }
}

static const char *describe_open(lua_State *L, ssh_message request) {
  if (ssh_message_subtype(request) == SSH_CHANNEL_SESSION) return "open";
  if (ssh_message_subtype(request) != SSH_CHANNEL_DIRECT_TCPIP) return "other";
  set_string(L, "host", ssh_message_channel_request_open_destination(request));
  lua_pushinteger(L, ssh_message_channel_request_open_destination_port(request));
  lua_setfield(L, -2, "port");
  return "tunnel";
}

/* Fills the table on top of the stack, and returns the request's type. */
static const char *describe(lua_State *L, Connection *c) {
  int type = ssh_message_type(c->request);
  if (type == SSH_REQUEST_AUTH) return describe_auth(L, c->request);
  if (type != SSH_REQUEST_CHANNEL_OPEN && type != SSH_REQUEST_CHANNEL) return "other";
  bool opens = type == SSH_REQUEST_CHANNEL_OPEN;
  const Channel *channel =
      place_of(c, opens ? NULL : ssh_message_channel_request_channel(c->request));
  if (!channel) return "other";
  lua_pushinteger(L, channel - c->channels);
  lua_setfield(L, -2, "channel");
  return (opens ? describe_open : describe_channel)(L, c->request);
}

static int connection_next(lua_State *L) {
  Connection *c = check(L);
  luaL_argcheck(L, !c->request, 1, "the last request has no reply");
  if (!c->keyed) {
    int status = ssh_handle_key_exchange(c->session);
    c->keyed = status == SSH_OK;
    c->failed |= status == SSH_ERROR;
  }
  for (int reads = 0; c->keyed && !c->request && reads < READS_A_TURN; reads++) {
    uint64_t before = c->traffic.in_bytes;
    c->request = ssh_message_get(c->session);
    if (c->traffic.in_bytes - before < READ_SIZE) break;
  }
  if (!c->request) {
    free_closed_channels(c);
    c->seen = c->traffic.in_bytes;
    return 0;
  }
  lua_newtable(L);
  set_string(L, "type", describe(L, c));
  return 1;
}

/* Data stays with libssh, which keeps the client's window shut until `read` takes it. */
static int on_data(ssh_session session, ssh_channel ssh, void *data, uint32_t size, int is_stderr,
                   void *userdata) {
  (void)session, (void)ssh, (void)data;
  Channel *channel = userdata;
  if (is_stderr || channel->dropped) return (int)size;
  channel->unread = size;
  *channel->failed |= size > UNREAD_LIMIT;
  return 0;
}

static void on_close(ssh_session session, ssh_channel ssh, void *userdata) {
  (void)session, (void)ssh;
  ((Channel *)userdata)->hung_up = true;
}

static int open_channel(Connection *c) {
  Channel *channel = place_of(c, NULL);
  if (!channel) return SSH_ERROR;
  *channel = (Channel){.failed = &c->failed,
                       .callbacks = {.size = sizeof channel->callbacks,
                                     .userdata = channel,
                                     .channel_data_function = on_data,
                                     .channel_close_function = on_close}};
  channel->ssh = ssh_channel_new(c->session);
  if (ssh_set_channel_callbacks(channel->ssh, &channel->callbacks) != SSH_OK) return SSH_ERROR;
  return ssh_message_channel_request_open_reply_accept_channel(c->request, channel->ssh);
}

static int grant(Connection *c) {
  switch (ssh_message_type(c->request)) {
  case SSH_REQUEST_AUTH:
    if (ssh_message_subtype(c->request) == SSH_AUTH_METHOD_PUBLICKEY &&
        ssh_message_auth_publickey_state(c->request) == SSH_PUBLICKEY_STATE_NONE)
      return ssh_message_auth_reply_pk_ok_simple(c->request);
    return ssh_message_auth_reply_success(c->request, 0);
  case SSH_REQUEST_CHANNEL_OPEN: return open_channel(c);
  case SSH_REQUEST_CHANNEL: return ssh_message_channel_request_reply_success(c->request);
  default: return SSH_ERROR;
  }
}

static int connection_reply(lua_State *L) {
  Connection *c = check(L);
  luaL_argcheck(L, c->request, 1, "there is no request");
  /* The default reply is a refusal, but for the request to start logging in. */
  int status = lua_toboolean(L, 2) ? grant(c) : ssh_message_reply_default(c->request);
  c->failed |= status == SSH_ERROR;
  ssh_message_free(c->request);
  c->request = NULL;
  return 0;
}

static int connection_banner(lua_State *L) {
  Connection *c = check(L);
  ssh_string text = ssh_string_from_char(luaL_checkstring(L, 2));
  c->failed |= !text || ssh_send_issue_banner(c->session, text) == SSH_ERROR;
  ssh_string_free(text);
  return 0;
}

static int connection_read(lua_State *L) {
  Channel *channel = check_channel(L, 2);
  /* Always all of it: libssh opens the window again after any read, however much is left. */
  uint32_t size = channel->unread;
  luaL_Buffer bytes;
  char *target = luaL_buffinitsize(L, &bytes, size);
  channel->unread = 0;
  int count = ssh_channel_read(channel->ssh, target, size, 0);
  luaL_pushresultsize(&bytes, count > 0 ? (size_t)count : 0);
  lua_pushboolean(L, ssh_channel_is_eof(channel->ssh));
  return 2;
}

static int connection_write(lua_State *L) {
  const Connection *c = check(L);
  ssh_channel channel = check_channel(L, 2)->ssh;
  size_t size, skip = (size_t)luaL_checkinteger(L, 4);
  const char *bytes = luaL_checklstring(L, 3, &size);
  luaL_argcheck(L, skip <= size, 4, "out of range");
  uint32_t room = ssh_channel_window_size(channel);
  if (room > WRITE_SIZE) room = WRITE_SIZE;
  if (room > size - skip) room = (uint32_t)(size - skip);
  int count = 0;
  if (room > 0 && !(ssh_get_status(c->session) & SSH_WRITE_PENDING))
    count = (lua_toboolean(L, 5) ? ssh_channel_write_stderr
                                 : ssh_channel_write)(channel, bytes + skip, room);
  lua_pushinteger(L, count > 0 ? count : 0);
  return 1;
}

/* A client answers a keepalive in order, so its answer shows how far it has read. libssh hides that
 * answer, but sends no other keepalive before it: one call takes the answer, and the next sends. */
static int connection_ping(lua_State *L) {
  Connection *c = check(L);
  uint64_t before = c->packets.out_packets;
  for (int calls = 0; calls < 2 && c->packets.out_packets == before; calls++)
    ssh_send_keepalive(c->session);
  lua_pushboolean(L, c->packets.out_packets != before);
  return 1;
}

static int connection_heard(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)check(L)->traffic.in_bytes);
  return 1;
}

static int connection_eof(lua_State *L) {
  ssh_channel_send_eof(check_channel(L, 2)->ssh);
  return 0;
}

static int connection_drop(lua_State *L) {
  Channel *channel = check_channel(L, 2);
  ssh_channel_close(channel->ssh);
  channel->dropped = true;
  return 0;
}

static int connection_exit(lua_State *L) {
  ssh_channel_request_send_exit_status(check_channel(L, 2)->ssh, (int)luaL_checkinteger(L, 3));
  return 0;
}

static int connection_hung_up(lua_State *L) {
  lua_pushboolean(L, check_channel(L, 2)->hung_up);
  return 1;
}

static int connection_watch(lua_State *L) {
  Connection *c = check(L);
  int status = ssh_get_status(c->session);
  if (c->failed || status & (SSH_CLOSED | SSH_CLOSED_ERROR)) return 0;
  /* What a write took in on the side gets its turn as soon as the socket is writable. */
  uint32_t events = c->traffic.in_bytes != c->seen ? EPOLLIN | EPOLLOUT : EPOLLIN;
  /* A client that does not read is not read either, so it cannot pile up replies. */
  if (status & SSH_WRITE_PENDING) events = EPOLLOUT;
  if (events != c->events &&
      epoll_ctl(c->bell, c->events ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, ssh_get_fd(c->session),
                &(struct epoll_event){.events = events}) < 0)
    return 0;
  c->events = events;
  lua_pushboolean(L, true);
  return 1;
}

int luaopen_hh_core_ssh(lua_State *L) {
  static const luaL_Reg methods[] = {
      {"next", connection_next},     {"reply", connection_reply},
      {"banner", connection_banner}, {"read", connection_read},
      {"write", connection_write},   {"ping", connection_ping},
      {"heard", connection_heard},   {"eof", connection_eof},
      {"exit", connection_exit},     {"hung_up", connection_hung_up},
      {"watch", connection_watch},   {"drop", connection_drop},
      {"close", connection_close},   {NULL, NULL},
  };
  static const luaL_Reg functions[] = {
      {"accept", accept_socket}, {"generate", generate}, {"public", public_key}, {NULL, NULL}};
  hh_class(L, CONNECTION, methods);
  luaL_newlib(L, functions);
  return 1;
}
