// Package remote runs Seam's command on another machine, through the user's own ssh or adb.
//
// A job is one connection, so that a password is asked for once. The device's shell gets only a constant
// script, which makes a scratch folder, receives the device's build of the command, and starts it as an
// agent. Paths, prompts and results then travel as messages, which no shell reads.
//
// The script removes the folder when the agent ends, and the agent ends when its input does. A device
// therefore tidies up even if this side is killed. Each side also sends empty lines, and gives up on
// the other when they stop. What a device leaves by losing power, a later agent removes.
package remote
