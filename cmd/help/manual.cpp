// The man page.
#include <fmt/format.h>

#include "commands/registry.h"
#include "report/console.h"

namespace tensorctl::cmd {
namespace {

// So that it comes out as it would be typed, even at the start of a line.
std::string roff(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char c : text) {
    switch (c) {
      case '\\':
        out += "\\e";
        break;
      case '-':
        out += "\\-";
        break;
      case '\'':
        out += "\\(aq";
        break;
      case '^':
        out += "\\(ha";
        break;
      default:
        out += c;
    }
  }
  return out;
}

std::string roff_options(const OptionGroup& group) {
  std::string text;
  for (const Option& option : group.options) {
    text += fmt::format(
        ".TP\n\\fB{}\\fR{}\n{}\n", fmt::join(split_commas(roff(option.names)), "\\fR, \\fB"),
        option.value.empty() ? "" : " \\fI" + roff(option.value) + "\\fR", roff(option.help));
  }
  return text;
}

std::string roff_examples(const std::vector<std::string>& examples) {
  std::string text = ".nf\n";
  for (const std::string& example : examples) text += roff(example) + "\n";
  return text + ".fi\n";
}

std::string roff_command(const Command& command) {
  std::string text = fmt::format(".SS {}\n{}.\n", roff(command.name), roff(command.summary));
  if (!command.operands.empty()) text += ".TP\n.I INPUT\n" + roff(command.operands) + "\n";
  for (const OptionGroup& group : command.groups) text += roff_options(group);
  if (!command.details.empty()) text += ".PP\n.nf\n" + roff(command.details) + ".fi\n";
  return text + ".PP\nExamples:\n.RS\n" + roff_examples(command.examples) + ".RE\n";
}

constexpr std::string_view kPage = R"(.TH TENSORCTL 1 "" "tensorctl {}"
.SH NAME
tensorctl \- {}
.SH SYNOPSIS
.B tensorctl
.I COMMAND
.RI [ OPTION ]...
.RI [ INPUT ]...
.SH DESCRIPTION
A tensor is a name, a dtype, a shape, a layout and a device label, with its bytes.
.B tensorctl
reads tensors from files, folders and pipes, in bounded memory.
With no input it reads standard input, and without
.B \-o
it writes tensors to standard output as
.IR .tensor ,
so that commands chain.
A file appears whole or not at all, and an existing one is replaced only with
.BR \-f .
.SH OPTIONS
Every command takes these, and
.BR \-\-help .
.B tensorctl \-\-version
names the version and the SIMD target.
{}.SH COMMANDS
{}.SH EXIT STATUS
.TP
.B 0
Done.
.TP
.B 1
A difference or a problem was found, by
.BR diff ,
.BR "hash \-\-check" ,
.B check
or
.BR "group \-\-with" .
.TP
.B 2
An error, including a usage error.
.SH ENVIRONMENT
.TP
.B TMPDIR
Where temporary files go; by default
.IR /var/tmp .
.TP
.B TENSORCTL_TIMEOUT
The seconds after which a silent server is tried again; by default 30.
.TP
.BR HF_TOKEN ", " HF_ENDPOINT ", " AWS_PROFILE ", " AWS_ENDPOINT_URL ", " SSL_CERT_FILE
As for huggingface_hub, the AWS CLI and curl.
.TP
.B NO_COLOR
Turns colour off.
.SH EXAMPLES
{}.SH SEE ALSO
.BR jq (1),
.BR zstd (1)
.PP
The full manual is in
.I share/doc/tensorctl
under the installation's prefix.
)";

int run_manual(const Operands&, Console& console) {
  GeneralArgs unused;
  std::string commands;
  for (const Command& command : all_commands()) commands += roff_command(command);
  console.print(fmt::format(kPage, TENSORCTL_VERSION, kSummary,
                            roff_options(general_options(unused)), commands,
                            roff_examples(general_examples())));
  return kDone;
}

}  // namespace

Command manual_command() {
  return {"Print the man page, for 'man -l -'",
          "",
          {},
          {"tensorctl manual > tensorctl.1", "tensorctl manual | gzip > tensorctl.1.gz"},
          run_manual};
}

}  // namespace tensorctl::cmd
