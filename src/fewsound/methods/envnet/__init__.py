"""EnvNet-v2 with between-class learning, pre-trained as by Inoue and Goto."""
